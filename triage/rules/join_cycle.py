"""Threads join each other, or one joins itself.

glibc refuses the simplest cases with `EDEADLK`, but not a ring of three. A thread often comes to
join itself by dropping the last reference to the object that owns it.

Let one owner, outside the ring, join them all.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import sites, threads, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    for (auto& stage : stages) stage.request_stop();
    for (auto& stage : stages) stage.join();   // by their owner only
"""


def explain(knot: Knot) -> Claim | None:
    if knot.kinds != {"join"}:
        return None
    what = f"{who(knot)} joins itself" if knot.self_held else f"{threads(knot)} join each other"
    return Claim(
        f"{what}, in {sites(knot)}.", "join these threads from one owner, not from each other."
    )


RULE = Rule("join-cycle", Tier.PLAIN, __doc__, EXAMPLE, explain)
