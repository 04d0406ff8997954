"""Words for the ranks of a job: who is where, and how that is known."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.job import Rank
from triage.analysis.late_ranks import chain_from
from triage.analysis.outcomes.outcome import Outcome
from triage.explain import parts, phrases
from triage.explain.call_names import call_name, exception
from triage.model.diagnosis import RankGroup, ThreadRef
from triage.names import capitalised, counted, listed, place, process_label, ranges

_IN_PAGE = 0xFFF  # the part of an address that is the same in every process
_MOST_TOLD = 6


def named(graph: Graph, actors: Iterable[Actor]) -> str:
    """`ranks 0-1,3`"""
    processes = graph.snapshot.processes
    indexes = list(dict.fromkeys(actor.ref.process for actor in actors))
    numbers = [processes[index].rank for index in indexes]
    if None not in numbers:
        return numbered([number or 0 for number in numbers])
    if len(indexes) > 3:
        return counted(len(indexes), "rank")
    return listed([process_label(processes, index) for index in indexes])


def numbered(numbers: Sequence[int]) -> str:
    return f"rank{'s' * (len(numbers) > 1)} {ranges(numbers)}"


def blamed(outcome: Outcome, graph: Graph) -> tuple[int, ...]:
    numbers = (rank.number for rank in _to_blame(outcome, graph) if rank.number is not None)
    return tuple(sorted({*numbers, *outcome.missing}))


def _to_blame(outcome: Outcome | None, graph: Graph) -> set[Rank]:
    """An outcome within one rank, or within its worker, blames that rank."""
    if outcome is None or not graph.jobs:
        return set()
    is_of_ranks = outcome.shape in ("mismatch", "group-order", "rendezvous", "straggler")
    actors = outcome.late if is_of_ranks else (a for a in outcome.actors if a.kind != "collective")
    return set(filter(None, map(graph.rank_of, actors)))


def where(graph: Graph, leader: Actor) -> str:
    """Ranks are told apart by the user's own Python line, where they have one."""
    python = [index for index in leader.stack.own if leader.frames[index].python]
    if python:
        users = (index for index in parts.users_frames(graph, leader) if index in python)
        index = next(users, python[0])
        return f"{leader.name_at(index)} ({place(leader.frames[index])})"
    return "Python code that is not shown" if leader.stack.interpreted else phrases.located(leader)


def state(graph: Graph, leader: Actor) -> str:
    """`waits for a lock in load (data.py:9)`, or what is known of a rank that has gone."""
    facts = graph.process_of(leader).facts
    if facts.origin != "remains" or leader.kind == "collective":
        doing = "is" if leader.kind == "unknown" else phrases.doing(graph, leader)
        doing = "waits for its workers" if leader.stack.call.kind == "worker" else doing
        joint = ", from" if leader.kind == "collective" else " in"
        return doing + (f"{joint} {where(graph, leader)}" if leader.frames else "")
    known = [f"raised {exception(leader.thread.handling)}"] if leader.thread.handling else []
    if leader.frames and not known:
        known.append(f"last called a collective in {where(graph, leader)}")
    known += facts.logged[:2]
    return listed(known) or ("had no call pending" if facts.process_groups else "left nothing")


def waiting(graph: Graph, waiters: Sequence[Actor]) -> str:
    """`ranks 0,2 wait in all_reduce 10`"""
    first = waiters[0]
    verb = "wait" if any(a.ref.process != first.ref.process for a in waiters) else "waits"
    if graph.process_of(first).facts.origin == "remains":
        verb = "waited"
    what = phrases.doing(graph, first).removeprefix("waits ")
    return f"{named(graph, waiters)} {verb} {what}"


def still_at_work(graph: Graph) -> str | None:
    """The sentence for a job in which ranks rightly wait for another."""
    for wait, attendance in graph.attendances.items():
        if attendance.absent and attendance.absent[0].call is None:
            late = [rank.leader for rank in attendance.absent]
            worker = chain_from(late[0], graph)[-1]
            return capitalised(
                f"{waiting(graph, wait.waiters)} for {named(graph, late)}, still at work in "
                f"{where(graph, worker)}."
            )
    return None


def rank_groups(graph: Graph, opening: Outcome | None) -> tuple[RankGroup, ...]:
    """Ranks that are at the same place, the most first."""
    suspects = _to_blame(opening, graph)
    alike: dict[object, list[Actor]] = defaultdict(list)
    for rank in graph.jobs[0].ranks if graph.jobs and graph.jobs[0].ranks[1:] else ():
        leader, facts = rank.leader, rank.process.facts
        own = (leader.frames[index] for index in leader.stack.own)
        calls = tuple(
            (f.function or f.offset or (f.address or 0) & _IN_PAGE, f.file, f.line) for f in own
        )
        call = rank.calls.get(leader)
        is_moving = leader.can_go_on and call is not None
        what = leader.kind, call and (call.operation if is_moving else call)
        alike[calls, what, facts.logged, leader.thread.handling, rank in suspects].append(leader)
    return tuple(
        RankGroup(
            tuple(actor.ref.process for actor in leaders),
            leaders[0].ref,
            _doing(graph, leaders[0]),
            odd=graph.rank_of(leaders[0]) in suspects,
            backend=_backend(graph, leaders[0]),
        )
        for leaders in sorted(alike.values(), key=lambda leaders: -len(leaders))
    )


def _backend(graph: Graph, leader: Actor) -> ThreadRef | None:
    helpers = (actor for actor in graph.process_of(leader).distinct if actor.stack.is_helper)
    return next((actor.ref for actor in helpers if actor.stack.collective), None)


def _doing(graph: Graph, leader: Actor) -> str:
    rank = graph.rank_of(leader)
    if rank is None or (call := rank.calls.get(leader)) is None:
        return state(graph, leader)
    name = call_name(call, rank.process.facts)
    return f"in {name}" + (f", from {where(graph, leader)}" if leader.frames else "")


def unnumbered(graph: Graph, actors: Sequence[Actor]) -> list[str]:
    """Says which process is meant, where the report has no rank for it."""
    processes = {actor.ref.process: graph.process_of(actor).facts for actor in actors[:_MOST_TOLD]}
    return [
        f"Read: {process_label(graph.snapshot.processes, index)} has no rank variable; it is "
        f"`{process.command}`."
        for index, process in processes.items()
        if process.rank is None and process.command and not graph.jobs[0].by_number
    ]
