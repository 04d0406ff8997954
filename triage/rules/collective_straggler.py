"""Ranks wait in a collective for one that is blocked elsewhere.

The waiting ranks are healthy; the one to look at is the one that has not arrived. If it has a
deadlock of its own, that is reported first. A rank that is still working is slow, and no finding.

Fix what blocks the straggler.
"""

from collections.abc import Iterator

from triage.analysis.graph import WaitGraph
from triage.analysis.groups import doing
from triage.analysis.ranks import job_of
from triage.names import ranges
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    dist.monitored_barrier(timeout=timedelta(minutes=5))   # names a missing rank next time
"""


def search(graph: WaitGraph) -> Iterator[Claim]:
    job = job_of(graph)
    inside, absent = job.having("collective"), job.having("stuck", "blocked", "unclear")
    if not inside:
        return
    waiting = [lead for cohort in inside for lead in cohort.leads]
    start = f"{job.name(waiting)} {'wait' if waiting[1:] else 'waits'} in "
    start += inside[0].collective or "" if len(inside) == 1 else "collectives"
    evidence = job.evidence()
    late = min(absent, key=lambda cohort: cohort.status == "unclear", default=None)
    if late and (late.status == "stuck" or not job.having("working")):
        lead = late.leads[0]
        job.needs(waiting[0], lead)
        guessed = any(knot.confidence == "possible" and lead in knot.actors for knot in graph.knots)
        alone = not job.having("working") and not job.missing
        sure = late.status != "unclear" and (alone or (not guessed and late.status == "stuck"))
        yield Claim(
            f"{start} for {job.name(late.leads)}, which "
            f"{'is' if lead.kind == 'unknown' else doing(lead)} in {late.where}.",
            f"find what blocks {job.name(late.leads)} in {late.where}; the other ranks only "
            "wait for it.",
            actors=[*late.leads, waiting[0]],
            queued=waiting[1:],
            confidence="likely" if sure else "possible",
            evidence=evidence,
        )
    elif job.missing and not job.having("working"):
        yield Claim(
            f"{start}, and rank {ranges(job.missing)} is not among those captured.",
            f"capture rank {ranges(job.missing)}, or look in its log for why it ended.",
            actors=waiting[:1],
            queued=waiting[1:],
            confidence="possible",
            evidence=evidence,
        )


RULE = Rule("collective-straggler", Tier.JOB, __doc__, EXAMPLE, search=search)
