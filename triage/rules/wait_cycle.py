"""Threads are stuck on each other in a way that no other rule names.

Each thread in the cycle waits for something that only another one can provide.

Break any one link: release what is held before waiting, or give the wait a timeout.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import cycle, sites
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    lock.unlock();
    wait_for_other_side();   // with nothing held
"""


def explain(knot: Knot) -> Claim | None:
    if not knot.holds:
        return None
    return Claim(f"{cycle(knot)}.", f"break one link: hold nothing while waiting in {sites(knot)}.")


RULE = Rule("wait-cycle", Tier.FALLBACK, __doc__, EXAMPLE, explain)
