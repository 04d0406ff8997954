"""Two or more threads each hold a lock that the next one wants.

It takes one path that locks A then B, another that locks B then A, and bad timing.

Give the locks one order, or take them together.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import cycle, sites
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    std::scoped_lock both(from.mutex, to.mutex);   // in C, lock the lower address first
"""
_RWLOCKS = {"read-lock", "write-lock"}


def explain(knot: Knot) -> Claim | None:
    if len(knot.actors) < 2 or not knot.kinds <= {"mutex", *_RWLOCKS}:
        return None
    if knot.kinds == _RWLOCKS and len(knot.actors) == 2 and not knot.resources[0].address:
        return None  # more likely a reader and a writer on one lock
    return Claim(
        f"{cycle(knot)}: each holds a lock that another wants.",
        f"take these locks in one order in {sites(knot)}, or take them together.",
    )


RULE = Rule("lock-order", Tier.PLAIN, __doc__, EXAMPLE, explain)
