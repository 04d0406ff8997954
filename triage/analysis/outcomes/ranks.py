"""Collectives that will not be joined: the knots that have one, and the ranks that are late."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from triage.analysis.actors import Actor
from triage.analysis.collectives import conflicts
from triage.analysis.grading import Basis, Doubt, Evidence
from triage.analysis.graph import Graph
from triage.analysis.job import Job
from triage.analysis.late_ranks import (
    chain_from,
    is_on_its_way,
    late_for,
    waits_for_ranks,
    will_be_joined,
)
from triage.analysis.outcomes.knots import has_collective, outcome_of_knot
from triage.analysis.outcomes.outcome import Outcome, Shape
from triage.analysis.progress import knots
from triage.analysis.waits import Resource
from triage.model.job import PAIRWISE, RENDEZVOUS, STORE, Collective

_MOST_SIDES = 4


def rank_faults(graph: Graph, others: Sequence[Outcome]) -> Iterator[Outcome]:
    """`others` are the faults that have no collective in them."""
    if not graph.attendances:
        return
    claimed: set[Actor] = set()
    for resources in filter(has_collective, knots(graph.best, graph.waits, graph.stuck)):
        knot = outcome_of_knot(resources, graph)
        if knot and claimed.isdisjoint(knot.actors):
            is_of_ranks_alone = all(waits_for_ranks(each.first, graph) for each in resources)
            fault = _of_ranks(knot, graph) if is_of_ranks_alone else _through_a_rank(knot, graph)
            claimed.update(fault.actors)
            queued = graph.queued_behind(fault.resources, claimed)
            yield replace(fault, queued=tuple(queued))
    deadlocked = {actor for fault in others for actor in fault.actors}
    for job in graph.jobs:
        waits = (each for each in _collectives(job, graph) if claimed.isdisjoint(each.waiters))
        lead = _lead([each for each in waits if each in graph.stuck], graph)
        if lead and not deadlocked.isdisjoint(lead.actors):
            is_sure = graph.surely_stuck.issuperset(lead.resources)
            doubts = frozenset([] if is_sure else [Doubt.OTHER_RELEASER])
            yield replace(lead, severity="deadlock", evidence=Evidence((Basis.SHOWN,), doubts))


def rank_leads(graph: Graph, in_a_fault: set[Actor]) -> Iterator[Outcome]:
    for job in graph.jobs:
        waits = (each for each in _collectives(job, graph) if in_a_fault.isdisjoint(each.waiters))
        unjoined = [each for each in waits if not will_be_joined(each, graph)]
        if lead := _lead(unjoined, graph) or _behind_gpus(job, graph, in_a_fault):
            yield lead


def _collectives(job: Job, graph: Graph) -> list[Resource]:
    """A lone process says nothing of other ranks, unless it has left a log or is to join them."""
    own = [each for each, attendance in graph.attendances.items() if attendance.job is job]
    if job.ranks[1:] or job.ranks[0].process.facts.origin == "remains":
        return own
    return [each for each in own if _call(each).operation in RENDEZVOUS]


def _call(resource: Resource) -> Collective:
    return resource.collective or Collective()


def _of_ranks(knot: Outcome, graph: Graph) -> Outcome:
    """Each side is a call. The smaller sides are to blame, or all if they are as large."""
    sides = sorted(_sides(knot, graph), key=lambda side: len(side.waiters))
    calls = [_call(side) for side in sides]
    shape: Shape = "mismatch"
    groups = {call.group for call in calls}
    if any(call.operation in RENDEZVOUS for call in calls):
        shape = "rendezvous"
    elif len(groups) > 1 and None not in groups and not any(c.operation in PAIRWISE for c in calls):
        shape = "group-order"
    raising = [side for side in sides if all(a.thread.handling for a in side.waiters)]
    smaller = [side for side in sides if len(side.waiters) < len(sides[-1].waiters)]
    blamed = raising if 0 < len(raising) < len(sides) else smaller or sides
    sides = [*blamed, *(side for side in sides if side not in blamed)]
    shown = [*sides[:-1][: _MOST_SIDES - 1], sides[-1]]
    actors = [side.first for side in shown] if sides[1:] else sides[0].waiters[:_MOST_SIDES]
    late = tuple(actor for side in blamed for actor in side.waiters)
    return replace(knot, shape=shape, actors=tuple(actors), resources=tuple(sides), late=late)


def _sides(knot: Outcome, graph: Graph) -> list[Resource]:
    """A knot has two of the calls that differ, and there may be more."""
    attendance = graph.attendances[knot.resources[0]]
    others = (
        each
        for each, other in graph.attendances.items()
        if other.job is attendance.job and each in graph.stuck and each not in knot.resources
    )
    differing = (
        each
        for each in others
        if conflicts(attendance.call, _call(each))
        or (attendance.is_guess and graph.attendances[each].is_guess)
    )
    return [*knot.resources, *differing]


def _through_a_rank(knot: Outcome, graph: Graph) -> Outcome:
    """A rank that is waited for wants something, such as a lock or a key, from one that waits."""
    awaited = (clue.actor for clue in knot.clues if waits_for_ranks(clue.resource.first, graph))
    late = [actor for actor in awaited if actor and not waits_for_ranks(actor, graph)]
    first = knot.actors.index(late[0]) if late else 0
    actors = (*knot.actors[first:], *knot.actors[:first])
    wait = graph.waits[actors[0]]
    alike = wait.waiters if _call(wait).operation == STORE else ()
    return replace(
        knot, shape="straggler", actors=actors, late=tuple(dict.fromkeys([*late, *alike]))
    )


def _lead(waits: Sequence[Resource], graph: Graph) -> Outcome | None:
    """Blames the ranks that are waited for, and wait for no rank."""
    if not waits:
        return None
    late: dict[Actor, Resource] = {}
    for wait in sorted(waits, key=lambda each: -len(each.waiters)):
        attendance = graph.attendances[wait]
        # Nobody is absent, and yet others have finished it: the fault is on these very ranks.
        is_left_behind = attendance.finished_by and not attendance.absent
        for actor in wait.waiters if is_left_behind else late_for(wait, graph):
            late.setdefault(actor, wait)
    chain, wait = [], max(waits, key=lambda each: len(each.waiters))
    if late:
        first = max(late, key=lambda actor: _explains_most(actor, graph))
        chain, wait = chain_from(first, graph), late[first]
    attendance = graph.attendances[wait]
    if _call(wait).operation == STORE and not late:
        return None
    is_rendezvous = _call(wait).operation in RENDEZVOUS
    actors = tuple(dict.fromkeys([*chain, wait.first]))
    blamed = _as_suspects(list(late), attendance.job) if attendance.is_guess else list(late)
    held = [each for actor in late for each in graph.held.get(actor, ())]
    queued = graph.queued_behind([*waits, *held], {*actors, *late})
    # Where a log is silent on a rank, its reader has decided whether that is a clue.
    is_of_log = attendance.callers[0].process.facts.origin == "remains"
    are_few = 2 * len(attendance.uncaptured) <= attendance.job.size
    missing = attendance.uncaptured if are_few and not (late or is_of_log) else ()
    return Outcome(
        "rendezvous" if is_rendezvous else "straggler",
        "stall",
        actors,
        (wait,),
        tuple(clue for clue in graph.best[wait] if clue.actor in chain[:1]),
        (*(actor for actor in late if actor not in actors), *queued),
        late=tuple(blamed),
        missing=missing,
    )


def _explains_most(late: Actor, graph: Graph) -> tuple[bool, ...]:
    facts = graph.process_of(late).facts
    is_in_sight = late.kind not in ("unknown", "device")
    return graph.is_stuck(late), bool(late.thread.handling), is_in_sight, bool(facts.logged)


def _as_suspects(late: list[Actor], job: Job) -> list[Actor]:
    """With no groups to go by, a rank that waits for its GPU is likely one more victim."""
    outside = [actor for actor in late if actor.kind != "device"] or late
    raising = [actor for actor in outside if actor.thread.handling]
    return raising or (outside if 2 * len(outside) <= job.size else [])


def _behind_gpus(job: Job, graph: Graph, in_a_fault: set[Actor]) -> Outcome | None:
    """Most ranks wait for their GPUs, as they do in a collective, and a few are outside CUDA."""
    by_kind: dict[bool, list[Actor]] = defaultdict(list)
    for rank in job.ranks:
        by_kind[rank.leader.kind == "device"].append(rank.leader)
    waiting, outside = by_kind[True], by_kind[False]
    late = [a for a in outside if a.kind != "collective" and not is_on_its_way(a, graph)]
    if not late or len(outside) > len(waiting) or not in_a_fault.isdisjoint(late):
        return None
    actors = (*chain_from(late[0], graph), waiting[0])
    return Outcome("straggler", "stall", actors, queued=(*late[1:], *waiting[1:]), late=tuple(late))
