"""A thread holds a lock while it joins, or waits for, a thread that needs the lock.

The usual case is a shutdown method that sets a stop flag and joins under one guard: the worker
needs that mutex to see the flag, or to return from its condition wait.

Unlock before waiting.
"""

from triage.explain.case import Case
from triage.explain.examples import WAIT_OUTSIDE_THE_LOCK
from triage.explain.fix import Fix
from triage.explain.lock_fixes import for_wait_under_lock
from triage.explain.rule import Claim, Rule
from triage.model.kinds import LOCKS

_WAITS_FOR_A_THREAD = (
    "join",
    "condition",
    "future",
    "semaphore",
    "barrier",
    "permit",
    "room",
    "child",
    "worker",
    "socket-read",
    "pipe-read",
    "event",
    "item",
)


def explain(case: Case) -> Claim | None:
    for waiter in case.actors[:50]:
        holder = case.holder_for(waiter)
        if waiter.kind in LOCKS and holder.kind in _WAITS_FOR_A_THREAD:
            lock = case.wanted(waiter)
            summary = (
                f"{case.who(holder)} {case.may('holds')} {lock} while it {case.doing(holder)} in "
                f"{case.site(holder)}, and {case.who(waiter)} needs that lock in "
                f"{case.site(waiter)}."
            )
            return for_wait_under_lock(case, waiter, summary, WAIT_OUTSIDE_THE_LOCK)
        if holder.kind == "join" and waiter.is_in_hidden_wait:
            return Claim(
                f"{case.at(holder)}, and {case.who(waiter)} is blocked in {case.located(waiter)}, "
                f"perhaps on a lock that {case.site(holder)} holds.",
                Fix("in {joiner}, release every lock before the join.", joiner=case.site(holder)),
                editing=holder,
            )
    return None


RULE = Rule("join-under-lock", __doc__, WAIT_OUTSIDE_THE_LOCK, explain)
