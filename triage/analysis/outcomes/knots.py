"""Cycles, and resources that nobody is left to release."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Strength
from triage.analysis.graph import Graph
from triage.analysis.outcomes.evidence import evidence_on_knot
from triage.analysis.outcomes.outcome import Outcome, Shape
from triage.analysis.progress import knots, narrowed, stuck_resources
from triage.analysis.reasons import has_just_begun
from triage.analysis.requests import awaited_jobs
from triage.analysis.waits import Resource
from triage.model.kinds import JOINS, LOCKS, TRAITS

_MOST_ORPHANS_SHOWN = 3


def knot_outcomes(graph: Graph) -> list[Outcome]:
    """Returns one for each distinct knot. Those with like stacks are counted."""
    claimed: set[Actor] = set()
    by_likeness: dict[object, Outcome] = {}
    for resources in knots(graph.best, graph.waits, graph.stuck):
        outcome = None if has_collective(resources) else outcome_of_knot(resources, graph)
        if outcome is None or not _is_worth_reporting(outcome, graph):
            continue
        claimed.update(outcome.actors)
        held = (each for actor in outcome.actors for each in graph.held.get(actor, ()))
        queued = graph.queued_behind([*resources, *held], claimed)
        if resources[0].kind == "parked" and not queued:
            continue  # a daemon thread that nobody waits for does no harm
        key = outcome.confidence, tuple(actor.stack for actor in outcome.actors)
        if first := by_likeness.get(key):
            queued = [*first.queued, *outcome.actors, *queued]
            outcome = replace(first, count=first.count + 1)
        by_likeness[key] = replace(outcome, queued=tuple(queued))
    return list(by_likeness.values())


def timed_cycles(graph: Graph) -> Iterator[Outcome]:
    """A timeout may break a cycle, but the timed wait may also just be tried again."""
    if not any(map(_is_timed_link, graph.waits)):
        return

    def is_free(actor: Actor) -> bool:
        return actor.can_go_on and not _is_timed_link(actor)

    stuck = stuck_resources(graph.best, graph.waits, is_free)
    timed = replace(graph, best=narrowed(graph.best, graph.waits, stuck, is_free))
    for resources in knots(timed.best, graph.waits, stuck):
        is_new = graph.stuck.isdisjoint(resources) and not has_collective(resources)
        outcome = outcome_of_knot(resources, timed) if is_new else None
        if outcome is None or outcome.shape != "cycle" or not _is_worth_a_guess(outcome, graph):
            continue
        keeps_timing_out = any(
            actor.motion is Motion.MOVED or has_just_begun(actor) for actor in outcome.actors
        )
        if not keeps_timing_out or any(actor.is_held_up for actor in outcome.actors):
            queued = graph.queued_behind(resources, set(outcome.actors))
            yield replace(outcome, queued=tuple(queued))


def _is_timed_link(actor: Actor) -> bool:
    is_idle_worker = actor.idle and actor.stack.in_idle_pool
    kinds = (*LOCKS, "join", "task", "future", "permit")
    return actor.timed and actor.kind in kinds and not is_idle_worker


def has_collective(resources: Sequence[Resource]) -> bool:
    """ranks.py tells of such a knot."""
    return any(resource.kind == "collective" for resource in resources)


def outcome_of_knot(resources: Sequence[Resource], graph: Graph) -> Outcome | None:
    clues = tuple(clue for resource in resources for clue in graph.best[resource])
    actors = list(dict.fromkeys(clue.actor for clue in clues if clue.actor))
    shape: Shape = "cycle" if actors else "orphan"
    if actors:  # begin with the GIL's holder, or else with the waiter for the first resource
        first = next((c.actor for c in clues if c.actor and c.resource.kind == "gil"), actors[-1])
        actors = actors[actors.index(first) :] + actors[: actors.index(first)]
    else:
        blocked = (waiter for waiter in resources[0].waiters if not waiter.can_go_on)
        actors = list({waiter.stack: waiter for waiter in blocked}.values())[:_MOST_ORPHANS_SHOWN]
    if not actors:
        return None
    evidence = evidence_on_knot(resources, actors, clues, graph)
    return Outcome(shape, "deadlock", tuple(actors), tuple(resources), clues, evidence=evidence)


def _is_worth_reporting(outcome: Outcome, graph: Graph) -> bool:
    """The waits of a knot that is not reported become leads, unless they have their reasons."""
    if outcome.shape == "orphan" and awaited_jobs(outcome.actors[0]):
        return False  # a worker on any machine may run them
    on_objects = [each for each in outcome.resources if each.awaited and each.kind not in JOINS]
    unparked = (each for each in outcome.resources if not each.first.is_parked)
    is_needed = any(each.first.mid_task or graph.holds_up_program(each) for each in unparked)
    if on_objects and not is_needed:
        return False  # Python programs leave threads and tasks waiting until the process ends
    return outcome.is_sure or _is_worth_a_guess(outcome, graph)


def _is_worth_a_guess(outcome: Outcome, graph: Graph) -> bool:
    """Whether a knot that is only possible tells the user more than a lead would."""
    if outcome.shape == "cycle":
        return _holders_are_plausible(outcome, graph)
    if outcome.clues:  # they say who is gone
        return True
    waiter = outcome.actors[0]
    if waiter.kind == "unknown":
        return False
    return _is_in_fragile_stage(waiter, graph) or _seems_abandoned(waiter, graph)


def _holders_are_plausible(cycle: Outcome, graph: Graph) -> bool:
    """Any thread could hold a lock, so it takes some sign. A cycle with no lock passes."""
    process = graph.process_of(cycle.actors[0])
    # In a partial dump, the holder is far more often one of the threads left out.
    may_be_missing = not process.facts.complete and len(process.actors) > 1
    weakest_allowed = Strength.NEARBY if may_be_missing else Strength.JOINS
    holds = (clue for clue in cycle.clues if clue.resource.kind in LOCKS)
    return all(hold.strength >= weakest_allowed for hold in holds)


def _seems_abandoned(waiter: Actor, graph: Graph) -> bool:
    """Whether those who could still end the wait are too unlikely to count on."""
    process, others = graph.process_of(waiter), graph.supported(graph.waits[waiter])
    has_unseen = any(clue.absence == "unseen" for clue in others)
    running = [clue.actor for clue in others if clue.actor and clue.actor.can_go_on]
    if waiter.thread.reach_known or (waiter.awaited and not running):
        return not has_unseen and (waiter.mid_task or all(actor.sleeps for actor in running))
    nobody_moves = process.facts.complete and not any(a.can_go_on for a in process.relevant[:1])
    if not TRAITS[waiter.kind].signalled:
        return waiter.kind == "gil-handoff" and nobody_moves
    if waiter.stack.has("request"):  # the answer is to come from a server
        return False
    if has_unseen and not _shows_all_python_at_rest(waiter, graph):
        return False
    return nobody_moves or TRAITS[waiter.kind].owed


def _shows_all_python_at_rest(waiter: Actor, graph: Graph) -> bool:
    """The tools that show Python's frames alone leave out no thread but native ones."""
    process = graph.process_of(waiter)
    is_python_only = bool(waiter.frames) and waiter.frames[0].python
    others_act = any(actor.can_go_on and not actor.sleeps for actor in process.relevant)
    return is_python_only and process.main.main and len(process.actors) > 1 and not others_act


def _is_in_fragile_stage(actor: Actor, graph: Graph) -> bool:
    """Whether it is in a stage during which other threads are often unable to answer."""
    stack = actor.stack
    holds_loader = any(map(graph.catalogue.is_loader_lock, stack.held_locks))
    in_shutdown = stack.has("finalizing") and not stack.has("before-finalizing")
    wants_gil_too_late = actor.kind == "gil" and stack.has("exiting")
    return holds_loader or in_shutdown or wants_gil_too_late or stack.has("fork-handler")
