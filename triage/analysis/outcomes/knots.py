"""Cycles, and resources that nobody is left to release."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from triage.analysis.actors import Actor, Motion
from triage.analysis.clues.clue import Strength
from triage.analysis.graph import Graph
from triage.analysis.outcomes import grading
from triage.analysis.outcomes.outcome import Outcome, Shape
from triage.analysis.process_index import ProcessIndex
from triage.analysis.progress import knots, stuck_resources
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS, TRAITS

_MOST_ORPHANS_SHOWN = 3


def knot_outcomes(graph: Graph) -> list[Outcome]:
    """One for each distinct knot; those with like stacks are counted."""
    claimed: set[Actor] = set()
    alike: dict[object, Outcome] = {}
    for resources in knots(graph.best, graph.waits, graph.stuck):
        if (outcome := _outcome(resources, graph, graph.surely_stuck)) is None:
            continue
        claimed.update(outcome.actors)
        held = (each for actor in outcome.actors for each in graph.held.get(actor, ()))
        queued = graph.queued_behind([*resources, *held], claimed)
        if resources[0].kind == "parked" and not queued:
            continue  # a daemon thread that nobody waits for does no harm
        # That nobody is left in a process to signal is one fault, however many threads wait.
        unsignalled = not outcome.clues and TRAITS[resources[0].kind].serves
        stacks = tuple(actor.stack for actor in outcome.actors)
        key = outcome.confidence, outcome.actors[0].ref.process if unsignalled else stacks
        if first := alike.get(key):
            queued = [*first.queued, *outcome.actors, *queued]
            outcome = replace(first, count=first.count + 1)
        alike[key] = replace(outcome, queued=tuple(queued))
    return list(alike.values())


def timed_cycles(graph: Graph) -> Iterator[Outcome]:
    """Cycles of locks that only a timeout will break."""
    if not any(a.timed for r in graph.best if r.kind in LOCKS for a in r.waiters):
        return

    def can_go_on(actor: Actor) -> bool:
        return actor.can_go_on and (actor.kind not in LOCKS or actor.motion is Motion.MOVED)

    surely, stuck = (
        stuck_resources(e, graph.waits, can_go_on) for e in (graph.credible, graph.best)
    )
    for resources in knots(graph.best, graph.waits, stuck):
        outcome = _outcome(resources, graph, surely) if graph.stuck.isdisjoint(resources) else None
        will_break = any(all(a.timed for a in graph.releasers(each)) for each in resources)
        if outcome and outcome.shape == "cycle" and will_break:
            queued = tuple(graph.queued_behind(resources, set(outcome.actors)))
            yield replace(outcome, severity="hazard", harmless=True, queued=queued)


def _outcome(resources: Sequence[Resource], graph: Graph, stuck: set[Resource]) -> Outcome | None:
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
    confidence = grading.of_knot(resources, actors, graph, stuck)
    outcome = Outcome(shape, "deadlock", tuple(actors), tuple(resources), clues, (), confidence)
    return outcome if outcome.is_sure or _is_worth_a_guess(outcome, graph) else None


def _is_worth_a_guess(outcome: Outcome, graph: Graph) -> bool:
    """Otherwise the waits become leads, which say only what was seen."""
    first = outcome.actors[0]
    scene = graph.scene_of(first)
    nobody_moves = scene.process.complete and not scene.has_mover
    if any(each.awaited for each in outcome.resources):
        if not grading.is_missed(outcome.resources, graph):
            return False
        if outcome.shape == "orphan" and first.thread.followed and not outcome.clues:
            return _nobody_is_likely_to(outcome.resources[0], graph)
    if outcome.shape == "cycle":
        locks = [clue for clue in outcome.clues if clue.resource.kind in LOCKS]
        # In a partial dump, the holder is far more often one of the threads left out.
        may_be_missing = not scene.process.complete and len(scene.actors) > 1
        floor = Strength.NEARBY if may_be_missing else Strength.JOINS
        needs_gil = any(resource.kind in ("gil", "stop-world") for resource in outcome.resources)
        return needs_gil or all(clue.strength >= floor for clue in locks)
    if outcome.clues or (first.kind != "unknown" and _is_in_fragile_stage(first, graph)):
        return True
    if first.kind == "unknown" or not TRAITS[first.kind].signalled:
        return first.kind == "gil-handoff" and nobody_moves
    unseen = any(clue.absence == "unseen" for clue in graph.credible[outcome.resources[0]])
    # The tools that show Python frames alone leave out no thread but native ones.
    unseen &= not (first.frames and first.frames[0].python and _is_all_at_rest(scene))
    unseen |= first.stack.has("request")  # the answer is to come from a server
    is_borrowed = first.kind == "permit" and first.awaited is not None
    return not unseen and (TRAITS[first.kind].owed or is_borrowed or nobody_moves)


def _is_all_at_rest(scene: ProcessIndex) -> bool:
    """A main thread and others, none of which is seen to work or to wait for input."""
    others_act = any(actor.can_go_on and not actor.sleeps for actor in scene.distinct)
    return scene.main.main and len(scene.actors) > 1 and not others_act


def _nobody_is_likely_to(resource: Resource, graph: Graph) -> bool:
    """End a wait on a Python object, though some actor or handler is not ruled out."""
    credible = graph.credible[resource]
    is_owed = not TRAITS[resource.kind].serves or resource.first.stack.mid_task
    unseen = any(clue.absence == "unseen" for clue in credible)
    can = any(clue.actor and clue.actor.can_go_on and not clue.actor.sleeps for clue in credible)
    return not (unseen or resource.first.idle) and (is_owed or not can)


def _is_in_fragile_stage(actor: Actor, graph: Graph) -> bool:
    """Stages in which other threads are often unable to answer."""
    holds_loader = any(map(graph.catalogue.is_loader_lock, actor.stack.held_locks))
    in_shutdown = actor.stack.has("finalizing") and not actor.stack.has("before-finalizing")
    too_late = actor.kind == "gil" and actor.stack.has("exiting")
    return holds_loader or in_shutdown or too_late or actor.stack.has("fork-handler")
