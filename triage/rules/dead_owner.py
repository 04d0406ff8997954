"""A lock's owner has exited.

A thread returned early, was cancelled or called `pthread_exit` with a mutex locked. Only a live
process or a core shows this; in a dump it looks like any other lone waiter.

Unlock on every path, with a guard object or a cleanup handler.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import lock_name, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    std::lock_guard lock(mutex);   // released by every return
    if (sessions.empty()) return;
"""


def explain(knot: Knot) -> Claim | None:
    wanted, actor = knot.resources[0], knot.actors[0]
    if wanted.fate != "exited":
        return None
    return Claim(
        f"{who(knot)} waits in {actor.site} for {lock_name(actor)}, whose owner exited without "
        "unlocking it.",
        f"find the path on which a thread ends with {lock_name(actor)} locked, and unlock "
        "it there.",
        evidence=[f"Read: the lock names thread {wanted.owner_tid}, which no longer exists."],
    )


RULE = Rule("dead-owner", Tier.PLAIN, __doc__, EXAMPLE, explain)
