"""A forked child waits for a lock that a thread of its parent held.

`fork` copies every lock but only the calling thread. A lock that another thread held at that
moment stays locked in the child for ever.

Start children with `posix_spawn` or multiprocessing's `spawn`, fork before any thread starts, or
take the lock around the fork with `pthread_atfork`.
"""

from triage.explain.case import Case
from triage.explain.examples import SPAWN_INSTEAD_OF_FORK
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Rule
from triage.model.kinds import LOCKS

AROUND_THE_FORK = """
    lock = ${lock:self._lock}
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release,
                        after_in_child=lock.release)
"""
IN_THE_CHILD = """
    os.register_at_fork(after_in_child=instances.clear)   # or compare os.getpid() on each use
"""


def explain(case: Case) -> Claim | None:
    if case.absence != "parent":
        return None
    actor, is_lock = case.first, case.kinds <= LOCKS or case.first.is_in_hidden_wait
    stayed = "stayed" if case.sure else "may have stayed"
    lost = f"which a thread of the parent {case.may('held')} at the fork"
    if not is_lock:
        lost = f"whose other threads {stayed} in the parent at the fork"
    if not actor.stack.python:
        summary = f"{case.site()}, in a forked child, waits for {case.wanted()}, {lost}."
        fix = Fix(
            "run {site} in a newly started program instead of a fork, or fork before any thread "
            "starts.",
            site=case.users_call(),
        )
        return Claim(summary, fix)
    caller, site = case.users_call(), case.site()
    waits = case.doing() if actor.awaited or is_lock else "waits in a native library"
    if actor.is_in_hidden_wait:
        waits = "is blocked, perhaps on a lock"
    if actor.awaited and site != caller:
        waits += f" in {site}"
    if actor.awaited and not is_lock:
        lost = f"and the thread that would answer {stayed} in the parent"
    summary = f"{caller}, in a forked child, {waits}, {lost}."
    spawn = Fix(
        'start the children with the "spawn" method in place of fork, or before any thread starts.'
    )
    # Python mends its own locks after a fork where it can, and promises nothing of its threads.
    if not (actor.awaited and site.library) or site.library.is_python:
        return Claim(summary, spawn, SPAWN_INSTEAD_OF_FORK["Python"])
    if is_lock:
        fix = Fix("take {lock} around each fork, with os.register_at_fork.", lock=case.wanted())
        return Claim(summary, fix.blaming(site, spawn), AROUND_THE_FORK)
    fix = Fix(
        "in a forked child, do not reuse the objects whose thread or event loop {site} waits "
        "for; make them anew.",
        site=site,
    )
    return Claim(summary, fix.blaming(site, spawn), IN_THE_CHILD)


RULE = Rule("fork-orphan", __doc__, SPAWN_INSTEAD_OF_FORK, explain, ("orphan",))
