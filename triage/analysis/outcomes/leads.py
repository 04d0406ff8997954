"""An actor that is in no fault, and has no reason to be fine, becomes a lead."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.grading import Basis, Evidence
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome, Shape
from triage.analysis.outcomes.stalled import is_stalled
from triage.analysis.reasons import (
    Reason,
    has_progressed,
    is_at_work,
    is_overlooked,
    is_unreadable,
    reason_of,
)
from triage.analysis.requests import is_starved
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS, TRAITS

_MOST_TELLING_FIRST: list[Shape] = [
    "cycle",
    "orphan",
    "starved",
    "leak",
    "gil-spin",
    "contention",
    "overlooked",
    "unanswered",
    "sleep",
    "silence",
    "computation",
    "unreadable",
]
_MOST_KEPT = 32


def lead_outcomes(graph: Graph, in_a_fault: set[Actor]) -> list[Outcome]:
    """Returns the most telling first. Waits at one place are one outcome."""
    by_place: dict[object, list[Outcome]] = defaultdict(list)
    for outcome in _of_each_actor(graph, in_a_fault):
        first = outcome.actors[0]
        place = first.place if first.stack.own else first.stack
        by_place[outcome.shape, outcome.severity, first.kind, place].append(outcome)
    groups = [sorted(same, key=_gravity) for same in by_place.values()]
    # In a long chain, counting the queue behind every link would take quadratic time.
    kept = sorted(groups, key=lambda same: (_gravity(same[0]), -len(same)))[:_MOST_KEPT]
    return sorted((_merged(same, graph) for same in kept), key=_importance)


def _of_each_actor(graph: Graph, in_a_fault: set[Actor]) -> Iterator[Outcome]:
    for process in graph.processes:
        for first in process.distinct:
            actor = next((each for each in process.alike(first) if each not in in_a_fault), None)
            if actor is None:
                continue
            reason = reason_of(actor, graph)
            if reason is None:
                lead = _lead_for(actor, graph)
                yield replace(lead, is_stalled=is_stalled(lead, graph))
            elif remark := _remark_on(actor, reason, graph):
                yield replace(remark, is_harmless=True)


def _lead_for(actor: Actor, graph: Graph) -> Outcome:
    """The lead for an actor that has no reason. Its shape says what kind of wait it is."""
    resource, thread = graph.waits.get(actor), actor.thread
    has_waited = thread.activity or thread.top_missing or thread.is_overdue
    is_known_to_wait = actor.kind == "unknown" and has_waited
    is_at_handle = actor.kind == "futex" and actor.stack.has("any-handle")
    is_hidden_wait = (actor.kind in ("python-wait", "receive") or is_at_handle) and not actor.idle
    if is_unreadable(actor) and not (is_known_to_wait or is_hidden_wait):
        return Outcome("unreadable", None, (actor,))
    if is_starved(actor, graph.process_of(actor)):
        return Outcome("starved", "deadlock", (actor,), (resource,) if resource else ())
    if actor.kind == "running":
        return Outcome("computation", "stall", (actor,))
    if is_overlooked(actor, graph):
        return Outcome("overlooked", "stall", (actor,))
    if actor.kind == "sleep" or (actor.kind == "io" and actor.stack.signal_frame is not None):
        return Outcome("sleep", "stall", (actor,))
    if resource is None:
        is_transfer = actor.kind in ("receive", "send", "disk", "device", "fifo-open")
        is_transfer |= actor.kind == "io" and (thread.request is not None or thread.is_overdue)
        return Outcome("silence" if is_transfer else "unanswered", "stall", (actor,))
    if resource.kind == "join":
        return _lead_for_join(resource, actor, graph)
    if TRAITS[resource.kind].owned and not actor.idle:
        return _lead_for_lock(resource, actor, graph)
    if TRAITS[resource.kind].across and resource.kind not in ("child", "worker"):
        return Outcome("silence", "stall", (actor,), (resource,))
    could_answer = any(clue.actor or clue.is_out_of_sight for clue in graph.supported(resource))
    is_forked_off = any(clue.absence == "parent" for clue in graph.best[resource])
    if actor.timed and actor.awaited and (is_forked_off or not could_answer):  # it polls in vain
        return Outcome("orphan", "deadlock", (actor,), (resource,), tuple(graph.best[resource]))
    is_dry = resource.kind == "permit" and actor.awaited and actor.is_held_up
    if is_dry and not any(map(is_at_work, graph.releasers(resource))):
        return Outcome("orphan", "deadlock", (actor,), (resource,))
    if worker := next((each for each in graph.releasers(resource) if each.computes), None):
        return Outcome("computation", "stall", (worker,), (resource,))
    return Outcome("unanswered", "stall", (actor,), (resource,))


def _lead_for_join(join: Resource, joiner: Actor, graph: Graph) -> Outcome:
    """The thread that will not end is the one to look at."""
    clue = next(iter(graph.best[join]), None)
    if clue is None or (target := clue.actor) is None:
        return Outcome("unanswered", "stall", (joiner,), (join,))
    wait = graph.waits.get(target)
    stop_orders = [c for c in graph.candidates[wait] if c.relation == "exit"] if wait else []
    if wait and stop_orders:  # it polls a flag that only the exiting thread would set
        return Outcome("cycle", "deadlock", (joiner, target), (join, wait), (clue, stop_orders[0]))
    return Outcome("unanswered", "stall", (target,), (join,), (clue,))


def _lead_for_lock(lock: Resource, waiter: Actor, graph: Graph) -> Outcome:
    """The lock's holder is the one to look at, if there is a candidate."""
    clues = tuple(clue for clue in graph.best[lock] if _may_be_holder(clue, graph))
    if not clues or (holder := clues[0].actor) is None:
        return Outcome("unanswered", "stall", (waiter,), (lock,))
    if len(clues) == 1 and _has_leaked(clues[0], holder, waiter):
        return Outcome("leak", "deadlock", (holder, waiter), (lock,), clues)
    if worker := _worker_kept_from_gil(lock, holder):
        return Outcome("gil-spin", "deadlock", (holder, worker), (lock,), clues)
    if lock.kind == "gil" and holder.computes and waiter.is_held_up:
        return Outcome("computation", "stall", (holder,), (lock,))
    evidence = Evidence((clues[0].basis if len(clues) == 1 else Basis.GUESSED,))
    return Outcome("contention", "stall", (holder,), (lock,), clues, evidence=evidence)


def _worker_kept_from_gil(gil: Resource, holder: Actor) -> Actor | None:
    """A thread of the library in which the GIL's holder spins. It is likely what that waits for."""
    if gil.kind != "gil" or not (holder.computes and holder.stack.left_interpreter):
        return None
    libraries = {holder.frames[index].module for index in holder.stack.native}
    for waiter in (each for each in gil.waiters if each.is_held_up and each.stack.own):
        start = waiter.frames[waiter.stack.own[-1]]
        if not start.python and start.module in libraries:
            return waiter
    return None


def _may_be_holder(clue: Clue, graph: Graph) -> bool:
    actor = clue.actor
    if actor is None or clue.besides_holder:
        return False
    still_waits_for_it = graph.waits.get(actor) is clue.resource and not has_progressed(actor)
    return not still_waits_for_it and (clue.strength >= Strength.NEARBY or not actor.idle)


def _has_leaked(hold: Clue, owner: Actor, waiter: Actor) -> bool:
    """Whether the lock names an owner that is back in its loop, with no frame that holds it."""
    if hold.resource.kind == "database-lock":
        return hold.is_fact and hold.use is None and owner.idle
    if hold.basis is not Basis.READ or hold.resource.kind not in LOCKS or not owner.idle:
        return False
    waits_once = owner.kind in ("join", "child", "receive", "pipe-read", "socket-read")
    is_in_first_sleep = owner.sleeps and not owner.has_woken_since(waiter)
    in_loop = owner.stack.in_serving_loop or owner.stack.in_idle_pool
    shows_hold = hold.use is not None and hold.use.state != "pointer"
    return in_loop and not (waits_once or is_in_first_sleep or shows_hold)


def _remark_on(actor: Actor, reason: Reason, graph: Graph) -> Outcome | None:
    """An actor that has its reason may still be what the user takes for a hang."""
    thread, resource = actor.thread, graph.waits.get(actor)
    if actor.kind == "running":
        is_in_same_place = thread.samples > 1 and actor.motion is Motion.SEEN_ONCE
        stays = is_in_same_place or (actor.computes and thread.steady_frames)
        if stays and actor.stack.unwrapped:
            return Outcome("computation", "stall", (actor,))
    if resource and resource.kind in (*LOCKS, "gil") and reason is not Reason.AWAITS_WORK:
        if any(map(has_progressed, resource.waiters)):
            return Outcome("contention", None, (actor,), (resource,))
        if actor.motion is not Motion.MOVED or actor.awaited or not actor.stack.python:
            return _lead_for_lock(resource, actor, graph)  # else its frames are of another moment
    return None


def _merged(same: list[Outcome], graph: Graph) -> Outcome:
    resources = [resource for outcome in same for resource in outcome.resources]
    held = graph.held.get(same[0].actors[0], [])
    queued = graph.queued_behind([*resources, *held], set(same[0].actors))
    first = same[0].actors[0]
    if first not in graph.waits:  # no resource lists those that wait as it does
        alike = (a for each in same for a in graph.process_of(each.actors[0]).alike(each.actors[0]))
        queued += (actor for actor in alike if actor is not first and actor.thread.request)
    return replace(same[0], queued=tuple(queued), count=len(set(resources)) or len(same))


def _gravity(outcome: Outcome) -> tuple[bool, bool]:
    return not outcome.is_stalled, outcome.is_harmless


def _importance(outcome: Outcome) -> tuple[object, ...]:
    first = outcome.actors[0]
    # The queue at the GIL, or at a lock of the kernel's, is only a symptom of what its holder does.
    is_symptom = outcome.shape == "contention" and (
        outcome.resources[0].kind == "gil" or first.stack.has("kernel")
    )
    rank = _MOST_TELLING_FIRST.index("computation" if is_symptom else outcome.shape)
    held_up = sum(not actor.idle and actor.kind != "unknown" for actor in outcome.queued)
    says_little = not first.frames, not first.stack.mid_task, not first.main
    is_housekeeping = not any(a.thread.request or a.thread.is_overdue for a in outcome.everyone)
    return _gravity(outcome), is_housekeeping, rank, is_symptom, -held_up, says_little
