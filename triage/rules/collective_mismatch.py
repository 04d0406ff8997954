"""Ranks wait in different collectives.

Every rank of a group must call the same collectives in the same order. A branch that only some
ranks take, such as logging, a checkpoint or a short last batch, breaks that. Stacks do not show a
collective's process group, so a split with several ranks on each side is only `possible` in a dump.

Make the same calls on every rank, and branch only on the work between them.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, WaitGraph
from triage.analysis.ranks import job_of
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    if rank == 0:
        save_checkpoint()
    dist.barrier()   # on every rank, outside the branch
"""


def search(graph: WaitGraph) -> Iterator[Claim]:
    job = job_of(graph)
    inside = job.having("collective")
    by_name: dict[str | None, list[Actor]] = {}
    for cohort in inside:
        by_name.setdefault(cohort.collective, []).extend(cohort.leads)
    all_receive = by_name.keys() == {"recv"} and len(by_name["recv"]) > 1
    if len(inside) < len(job.cohorts) or not (
        all_receive or len(by_name.keys() - {"a collective"}) > 1
    ):
        return
    (usual, most), *others = sorted(by_name.items(), key=lambda pair: -len(pair[1]))
    odd = [lead for _, leads in others for lead in leads] or most[:1]
    odd_one = next(cohort for cohort in inside if odd[-1] in cohort.leads)
    measured = all(lead.thread.reading for cohort in inside for lead in cohort.leads)
    # A lone rank cannot be a process group of its own, but sends and receives rightly differ.
    lone = any(len(leads) == 1 for leads in by_name.values()) and not by_name.keys() & {
        "send",
        "recv",
    }
    parts = [f"{job.name(leads)} in {name}" for name, leads in [(usual, most), *others][:4]]
    summary = f"ranks wait in different collectives: {', '.join(parts)}"
    if all_receive:
        summary = "every rank waits in recv, and none sends"
    if others:
        job.needs(most[0], odd[0])
        job.needs(odd[0], most[0])
    yield Claim(
        f"{summary}; look at {job.name(odd_one.leads)}, in {odd_one.where}.",
        f"make every rank call the same collectives in the same order; {job.name(odd_one.leads)} "
        f"took another path to {odd_one.collective}.",
        actors=[*odd, *(lead for lead in most[:1] if others)],
        queued=most[1:],
        confidence="likely" if (lone or measured) and not job.missing else "possible",
        evidence=job.evidence(),
    )


RULE = Rule("collective-mismatch", Tier.JOB, __doc__, EXAMPLE, search=search)
