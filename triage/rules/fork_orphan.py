"""A forked child waits for a lock that a thread of its parent held.

`fork` copies every lock but only the calling thread. A lock that another thread held at that
moment stays locked in the child for ever.

Start children with `posix_spawn` or multiprocessing's `spawn`, fork before any thread starts, or
take the lock around the fork with `pthread_atfork`.
"""

from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.examples import SPAWN_INSTEAD_OF_FORK
from triage.explain.rule import Claim, Rule
from triage.model.kinds import LOCKS
from triage.names import is_in_package


def explain(case: Case) -> Claim | None:
    if case.absence != "parent":
        return None
    lost = f"which a thread of the parent {case.may('held')} at the fork"
    if not case.kinds <= LOCKS:
        lost = (
            f"whose other threads {'stayed' if case.sure else 'may have stayed'} in the parent at "
            "the fork"
        )
    if case.first.stack.python:
        actor = case.first
        python = [index for index in actor.stack.work if actor.frames[index].python]
        own = [index for index in python if not is_in_package(actor.frames[index].file)]
        caller = phrases.function(actor, next(iter(own or python), None))
        waits = (
            case.doing() if actor.awaited or case.kinds <= LOCKS else "waits in a native library"
        )
        return Claim(
            f"{caller}, in a forked child, {waits}, {lost}.",
            'start the children with the "spawn" method in place of fork, or before any thread '
            "starts.",
            {"Python": SPAWN_INSTEAD_OF_FORK["Python"]},
        )
    return Claim(
        f"{case.site()}, in a forked child, waits for {case.wanted()}, {lost}.",
        f"run {case.site()} in a newly started program instead of a fork, or fork before any "
        "thread starts.",
    )


RULE = Rule("fork-orphan", __doc__, SPAWN_INSTEAD_OF_FORK, explain, ("orphan",))
