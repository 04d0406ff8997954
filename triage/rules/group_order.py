"""Ranks wait in collectives of different groups, each for a rank in another.

It is a lock-order deadlock, with groups in place of locks. The stacks may all be the same, and only
the group differ, as when ranks go through a set, or through a list that is sorted by local data.

Use the groups in one order on every rank.
"""

from triage.explain import phrases, ranks
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "Python": """
        for name in sorted(groups):   # an order that is the same on every rank
            dist.all_reduce(tensors[name], group=groups[name])
    """,
}
_MOST_SIDES = 4


def explain(case: Case) -> Claim:
    graph, sides = case.graph, case.outcome.resources
    parts = [f"{ranks.named(graph, s.waiters)} in {phrases.name_of(graph, s)}" for s in sides]
    told = ", ".join(parts[:_MOST_SIDES]) + ", …" * (len(parts) > _MOST_SIDES)
    summary = f"ranks {case.may('use')} their groups in different orders: {told}"
    if len(case.outcome.late) < sum(len(side.waiters) for side in sides):
        summary += f"; look at {ranks.named(graph, case.outcome.late)}"
    if not case.first.frames:
        return Claim(f"{summary}.", Fix("use the groups in one order on every rank."))
    fix = Fix(
        "make the callers of {site} use the groups in one order on every rank, which no local "
        "data decides.",
        site=case.users_call(),
    )
    return Claim(f"{summary}, in {ranks.where(graph, case.first)}.", fix)


RULE = Rule("group-order", __doc__, EXAMPLES, explain, ("group-order",))
