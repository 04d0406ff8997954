"""Ranks wait in different collectives, or in sends that face each other.

Every rank of a group must call the same collectives in the same order. A branch that only some
ranks take breaks that: logging, a checkpoint, a short or a skipped batch, an exception. The flight
recorder numbers each call, which proves it. Stacks alone do not show a collective's group, so in a
dump a split with several ranks on each side is only `possible`.

Make the same calls on every rank, and branch only on the work between them.
"""

from triage.analysis.actors import Actor
from triage.explain import phrases, ranks
from triage.explain.call_names import exception
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.job import PAIRWISE, RECEIVE, Collective
from triage.names import base_name

_IN_MPI = """
    if (rank == 0) save_checkpoint();
    MPI_Barrier(MPI_COMM_WORLD);   // on every rank, outside the branch
"""
EXAMPLES: Examples = {
    "Python": """
        if rank == 0:
            save_checkpoint()
        dist.barrier()   # on every rank, outside the branch
    """,
    "C": _IN_MPI,
}
OUTSIDE_THE_BRANCH = """
    result = ${site:gather_metrics}(...)   # on every rank
    if rank == 0:
        print(result)
"""
ONLY_ON_SUCCESS = """
    try:
        train()
        dist.barrier()   # only after success
    finally:
        dist.destroy_process_group()
"""
UNEVEN_BATCHES = """
    with model.join():   # DistributedDataParallel's
        for batch in loader:
            step(batch)
"""
SKIP_TOGETHER = """
    skip = torch.tensor(int(is_bad(batch)), device=device)
    dist.all_reduce(skip, op=dist.ReduceOp.MAX)
    if skip:
        continue
"""
AFTER_JOIN = """
    with Join([model]):
        for batch in loader:
            total += step(batch)
    dist.all_reduce(total)   # once every rank has left the block
"""
IN_PAIRS: Examples = {
    "Python": """
        sending = dist.isend(outgoing, dst=peer)
        dist.recv(incoming, src=peer)
        sending.wait()
    """,
    "C": """
        MPI_Sendrecv(out, n, MPI_INT, peer, 0, in, n, MPI_INT, peer, 0, comm, MPI_STATUS_IGNORE);
    """,
}
_MOST_SIDES = 4


def explain(case: Case) -> Claim:
    calls = [side.collective or Collective() for side in case.outcome.resources]
    fix, example = _fix(case, calls)
    return Claim(
        _summary(case, calls), fix, example, evidence=ranks.unnumbered(case.graph, case.actors)
    )


def _summary(case: Case, calls: list[Collective]) -> str:
    graph, sides = case.graph, case.outcome.resources
    parts = [
        f"{ranks.named(graph, side.waiters)} in "
        f"{phrases.name_of(graph, side)}{_argument(call, calls)}"
        for side, call in sorted(zip(sides, calls, strict=True), key=lambda p: -len(p[0].waiters))
    ]
    told = ", ".join(parts[:_MOST_SIDES]) + ", …" * (len(parts) > _MOST_SIDES)
    if all(call.operation in PAIRWISE for call in calls):
        answer = "sends" if calls[0].operation == RECEIVE else "receives"
        is_alike = len({call.operation for call in calls}) == 1
        return (
            f"ranks {case.may('wait')} for each other{f', and none {answer}' * is_alike}: {told}."
        )
    summary = f"ranks {case.may('wait')} in different collectives: {told}"
    if len(case.outcome.late) == sum(len(side.waiters) for side in sides):
        return f"{summary}."
    summary += f"; look at {ranks.named(graph, case.outcome.late)}"
    summary += f", in {ranks.where(graph, case.first)}" if case.first.frames else ""
    raised = case.first.thread.handling
    return summary + (f", which came there after {exception(raised)}." if raised else ".")


def _argument(call: Collective, calls: list[Collective]) -> str:
    """What tells it from another call of the same operation."""
    alike = [other for other in calls if other.operation == call.operation]
    if call.size is not None and len({other.size for other in alike}) > 1:
        return f" on {call.size:,} element{'s' * (call.size != 1)}"
    if call.operation not in PAIRWISE and len({other.peer for other in alike} - {None}) > 1:
        return f" with root {call.peer}"
    return ""


def _fix(case: Case, calls: list[Collective]) -> tuple[Fix, Examples | str | None]:
    odd, usual = case.first, case.actors[-1]
    who = ranks.named(case.graph, case.outcome.resources[0].waiters)
    if odd.thread.handling and odd.frames:
        text = (
            "mend that {error}, and keep collectives such as the one in {site} out of `finally` "
            "and `except`: the other ranks are not there, and the error is never printed."
        )
        return Fix(text, error=odd.thread.handling.type, site=case.users_call(odd)), ONLY_ON_SUCCESS
    if all(call.operation in PAIRWISE for call in calls):
        text = "have one side receive while the other sends, or start both calls before waiting."
        return Fix(text), IN_PAIRS
    if joined := next((a for a in case.actors if a.stack.has("joined-early")), None):
        text = (
            "move the collective in {site} out of the Join block. A rank that has run out of data "
            "only stands in for the collectives of the objects that Join was given."
        )
        other = next((actor for actor in case.actors if actor is not joined), joined)
        return Fix(text, site=case.users_call(other)), AFTER_JOIN
    if fix := _of_branch(case, odd) or _of_branch(case, usual):
        return fix
    if len({call.operation for call in calls}) == 1 and not _in_one_function(case):
        return _of_paths(case, who)
    if _argument(calls[0], calls):
        text = "give the call in {site} the same root, and tensors of the same size, on every rank."
        return Fix(text, site=case.users_call(odd)), ""
    return _of_paths(case, who)


def _in_one_function(case: Case) -> bool:
    return len({ranks.where(case.graph, actor) for actor in case.actors}) == 1


def _of_branch(case: Case, actor: Actor) -> tuple[Fix, str] | None:
    if (branch := actor.thread.branch) is None:
        return None
    line = f"{base_name(actor.frames[branch.frame].file or '')}:{branch.line}"
    others = [each.thread.branch for each in case.actors if each is not actor]
    if branch.kind == "on-rank" and not any(each and each.line == branch.line for each in others):
        text = (
            "call the collective in {site} on every rank: it lies under the test of the rank at "
            "{line}. Keep only the printing or the saving there."
        )
        return Fix(text, site=case.users_call(actor), line=line), OUTSIDE_THE_BRANCH
    if branch.kind == "skips" and actor.stack.has("backward"):
        text = (
            "have all ranks agree before the `continue` at {line}. A rank that skips a batch "
            "alone skips its all_reduce too, and comes to the end of the loop a step early."
        )
        return Fix(text, line=line), SKIP_TOGETHER
    return None


def _of_paths(case: Case, who: str) -> tuple[Fix, str | None]:
    in_backward = [actor for actor in case.actors if actor.stack.has("backward")]
    elsewhere = [actor for actor in case.actors if actor not in in_backward and actor.frames]
    if not (in_backward and elsewhere):
        text = (
            "make every rank call the same collectives in the same order; {who} took another path."
        )
        return Fix(text, who=who), None
    site, leaver = case.users_call(elsewhere[0]), case.graph.waits[elsewhere[0]]
    if ranks.named(case.graph, leaver.waiters) == "rank 0":
        text = (
            "if only rank 0 calls {site}, call its collective on every rank. Otherwise rank 0 has "
            "had fewer batches: give every rank as many, or train inside `model.join()`."
        )
        return Fix(text, site=site), OUTSIDE_THE_BRANCH
    text = (
        "give every rank as many batches, as DistributedSampler does, and skip none on one rank "
        "alone; or train inside `model.join()`. {who} came to {site} while the rest still train."
    )
    return Fix(
        text, who=ranks.named(case.graph, leaver.waiters).capitalize(), site=site
    ), UNEVEN_BATCHES


RULE = Rule("collective-mismatch", __doc__, EXAMPLES, explain, ("mismatch",))
