"""Threads are stuck on `threading` locks, or on the import or logging locks.

Python locks deadlock as mutexes do: taken in opposite orders, or taken twice. The second time can
be hard to see, since `__del__`, weakref callbacks and signal handlers run between any two
bytecodes. A plain `Lock` records no owner and any thread may release it, so this is sure only when
a `with` block shows the holder, or no other thread can run.

Take locks in one order, and none in finalisers. An `RLock` ends a re-entry, but lets the inner call
see half-updated state.
"""

from triage.analysis.clues.clue import Clue
from triage.explain import phrases
from triage.explain.case import Case, path_back_in
from triage.explain.examples import UNLOCK_ON_EVERY_PATH, WAIT_OUTSIDE_THE_LOCK
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS
from triage.names import listed

_MOST_TAKERS = 50
EXAMPLES: Examples = {
    "Python": """
        with seats_lock, payments_lock:   # this order everywhere
            ...
    """,
}
INNER: Examples = {
    "Python": """
        with self.lock:
            self._count_locked()   # the body of count(), without its lock
    """,
}
QUEUE: Examples = {
    "Python": """
        def __del__(self):
            released.put(self.key)   # a queue.SimpleQueue, which is safe to re-enter
    """,
}


def explain(case: Case) -> Claim | None:
    if "python-lock" not in case.kinds:
        return None
    if case.self_held:
        return _retaken(case, case.self_held)
    across_processes = len({actor.ref.process for actor in case.actors}) > 1
    joins = case.objects and case.waiter_of("join", "future", "child", "worker")
    if joins or (across_processes and case.kinds <= LOCKS):
        return None  # join-under-lock and lock-order say more
    summary = f"{case.cycle()}: each {case.may('holds')} what another needs."
    if blocked := next((actor for actor in case.actors if actor.kind not in LOCKS), None):
        fix = f"release the lock before the wait in {case.site(blocked)}."
        return Claim(summary, fix, WAIT_OUTSIDE_THE_LOCK, blocked)
    takers = listed(list(dict.fromkeys(map(case.taker, case.clues[:_MOST_TAKERS]))))
    return Claim(summary, f"take the locks in one order in {takers or case.sites()}.")


def _retaken(case: Case, hold: Clue) -> Claim:
    actor, site = case.first, case.site()
    summary = (
        f"{case.who()} waits in {phrases.located(actor)}{path_back_in(hold)} for {case.wanted()}, "
        f"which it {case.may('holds')} already."
    )
    if actor.stack.find("callback", end=hold.frame) is not None:
        return Claim(
            summary, f"take no lock in a finaliser or callback: have {site} queue its work.", QUEUE
        )
    if case.taker(hold) == site:
        fix = f"release {case.wanted()} on every path before {site} takes it again."
        return Claim(summary, fix, UNLOCK_ON_EVERY_PATH)
    return Claim(
        summary,
        f"in {case.taker(hold)}, call a version of {site} that does not lock, or release it first.",
        INNER,
    )


RULE = Rule("python-lock", __doc__, EXAMPLES, explain)
