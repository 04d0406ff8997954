"""A thread holds a lock while it joins, or waits for, a thread that needs the lock.

The usual case is a shutdown method that sets a stop flag and joins under one guard: the worker
needs that mutex to see the flag, or to return from its condition wait.

Unlock before waiting.
"""

from triage.analysis.graph import Knot
from triage.analysis.groups import doing
from triage.rules.phrases import lock_name, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    { std::lock_guard lock(mutex); stopping = true; }
    changed.notify_all();
    worker.join();   // outside the lock
"""


def explain(knot: Knot) -> Claim | None:
    if knot.kinds & {"child", "pipe-read", "pipe-write"}:
        return None
    for waiter in knot.actors[:50]:
        if waiter.kind in ("mutex", "read-lock", "write-lock") and knot.holds:
            holder = knot.holder_of(waiter).actor
            if holder.kind in ("join", "condition", "future", "semaphore", "barrier"):
                return Claim(
                    f"{who(knot, holder)} holds {lock_name(waiter)} while it {doing(holder)} in "
                    f"{holder.site}, and {who(knot, waiter)} needs that lock in {waiter.site}.",
                    f"release {lock_name(waiter)} before the wait in {holder.site}.",
                )
    return None


RULE = Rule("join-under-lock", Tier.PLAIN, __doc__, EXAMPLE, explain)
