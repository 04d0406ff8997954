"""Ranks wait in different collectives.

Every rank of a group must call the same collectives in the same order. A branch that only some
ranks take, such as logging, a checkpoint or a short last batch, breaks that. Stacks do not show a
collective's process group, so a split with several ranks on each side is only `possible` in a dump.

Make the same calls on every rank, and branch only on the work between them.
"""

from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "Python": """
        if rank == 0:
            save_checkpoint()
        dist.barrier()   # on every rank, outside the branch
    """,
    "C": """
        if (rank == 0) save_checkpoint();
        MPI_Barrier(MPI_COMM_WORLD);   // on every rank, outside the branch
    """,
    "C++": """
        if (rank == 0) save_checkpoint();
        MPI_Barrier(MPI_COMM_WORLD);   // on every rank, outside the branch
    """,
}


def explain(case: Case) -> Claim:
    graph, sides = case.graph, case.job.by_collective()
    odd_one = case.actors[-2] if len(case.actors) > 1 else case.first
    odd = next(cohort for cohort in case.job.cohorts if odd_one in cohort.leaders)
    parts = [f"{phrases.ranks(graph, leaders)} in {name}" for name, leaders in sides[:4]]
    summary = f"ranks {case.may('wait')} in different collectives: {', '.join(parts)}"
    if len(sides) == 1:
        summary = f"every rank waits in recv, and none {'sends' if case.sure else 'may ever send'}"
    who = phrases.ranks(graph, odd.leaders)
    return Claim(
        f"{summary}; look at {who}, in {phrases.place_of_ranks(odd)}.",
        Fix(
            "make every rank call the same collectives in the same order; {who} took "
            "another path to {collective}.",
            who=who,
            collective=odd.collective or "its collective",
        ),
        evidence=phrases.ranks_seen(graph, case.job),
    )


RULE = Rule("collective-mismatch", __doc__, EXAMPLES, explain, ("mismatch",))
