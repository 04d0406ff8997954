"""Threads are stuck on `threading` locks, or on the import or logging locks.

Python locks deadlock as mutexes do: taken in opposite orders, or taken twice. The second time can
be hard to see, since `__del__`, weakref callbacks and signal handlers run between any two
bytecodes. A plain `Lock` records no owner and any thread may release it, so this is sure only when
a `with` block shows the holder, or no other thread can run.

Take locks in one order, and none in finalisers. An `RLock` ends a re-entry, but lets the inner call
see half-updated state.
"""

from triage.analysis.clues.clue import Clue
from triage.explain import parts
from triage.explain.case import Case, path_back_in
from triage.explain.examples import WAIT_OUTSIDE_THE_LOCK
from triage.explain.fix import Fix
from triage.explain.lock_fixes import for_lock_order, for_reentry, for_wait_under_lock
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "Python": """
        with seats_lock, payments_lock:   # this order everywhere
            ...
    """,
}
INNER: Examples = {
    "Python": """
        with ${lock:self.lock}:
            ${site:count}_locked(...)   # the body of ${site:count}(), without its lock
    """,
}
REENTRANT: Examples = {
    "Python": """
        ${lock:self.lock} = threading.RLock()   # in place of threading.Lock()
    """,
}
QUEUE: Examples = {
    "Python": """
        def ${finaliser:__del__}(self):
            released.put(self.key)   # a queue.SimpleQueue, which is safe to re-enter
    """,
}


def explain(case: Case) -> Claim | None:
    if "python-lock" not in case.kinds or case.at_free_lock:
        return None
    if case.self_held:
        return _retaken(case, case.self_held)
    across_processes = len({actor.ref.process for actor in case.actors}) > 1
    joins = case.objects and case.waiter_of("join", "future", "child", "worker")
    if joins or (across_processes and case.kinds <= LOCKS):
        return None  # join-under-lock and lock-order say more
    summary = f"{case.cycle()}: each {case.may('holds')} what another needs."
    for waiter in (actor for actor in case.actors if actor.kind in LOCKS):
        if case.holder_for(waiter).kind not in LOCKS:
            return for_wait_under_lock(case, waiter, summary, WAIT_OUTSIDE_THE_LOCK)
    return for_lock_order(case, summary, EXAMPLES)


def _retaken(case: Case, hold: Clue) -> Claim:
    actor, taker, lock = case.first, case.taker(hold), case.wanted()
    callback = actor.stack.find("callback", end=hold.frame)
    finaliser = None if callback is None else parts.called_by(actor, callback)
    if finaliser is None:
        summary = (
            f"{case.who()} waits in {case.located()}{path_back_in(hold)} for {lock}, which it "
            f"{case.may('holds')} already."
        )
        return for_reentry(case, hold, summary, INNER)
    place = case.place(actor, finaliser)
    through = "" if place == case.site() else f" in {case.site()}"
    summary = (
        f"the finaliser {place} waits{through} for {lock}, which its own thread {case.may('holds')}"
    )
    summary += "." if hold.frame is None else f" in {taker}."
    fix = Fix(
        "make {lock} an RLock, since a finaliser can run between any two bytecodes; or have "
        "{finaliser} only queue its work.",
        lock=lock,
        finaliser=place,
    )
    if place.library is None:  # the lock may not be the user's to change
        queueing = Fix("have {finaliser} take no lock, and only queue its work.", finaliser=place)
        return Claim(summary, queueing if taker.library else fix, QUEUE)
    meanwhile = Fix(
        "close such objects yourself, so that {finaliser} has nothing left to do.", finaliser=place
    )
    return Claim(summary, fix.blaming(place, meanwhile), REENTRANT)


RULE = Rule("python-lock", __doc__, EXAMPLES, explain)
