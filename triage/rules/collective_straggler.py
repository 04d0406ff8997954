"""Ranks wait in a collective for one that is blocked elsewhere.

The waiting ranks are healthy; the one to look at is the one that has not arrived. If it has a
deadlock of its own, that is reported first. A rank that is still working is slow, and no finding.

Fix what blocks the straggler.
"""

from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.names import ranges

EXAMPLES: Examples = {
    "a shell": """
        triage attach PID   # on the machine of the rank that is late
    """,
}


def explain(case: Case) -> Claim:
    graph, job, sides = case.graph, case.job, case.job.by_collective()
    waiting = [leader for _, leaders in sides for leader in leaders]
    start = f"{phrases.ranks(graph, waiting)} {case.may('wait' if waiting[1:] else 'waits')} in "
    start += sides[0][0] or "" if len(sides) == 1 else "collectives"
    late = next(cohort for cohort in job.cohorts if case.first in cohort.leaders)
    if late.status == "collective":
        return Claim(
            f"{start} for good: rank {ranges(job.missing)} is not among those captured.",
            Fix(
                "capture rank {missing}, or look in its log for why it ended.",
                missing=ranges(job.missing),
            ),
            evidence=phrases.ranks_seen(graph, job),
        )
    who, where = phrases.ranks(graph, late.leaders), phrases.place_of_ranks(late)
    return Claim(
        f"{start} for {who}, which {'is' if case.first.kind == 'unknown' else case.doing()} in "
        f"{where}.",
        Fix("find what blocks {who}; the other ranks only wait for it.", who=who),
        evidence=phrases.ranks_seen(graph, job),
    )


RULE = Rule("collective-straggler", __doc__, EXAMPLES, explain, ("straggler",))
