"""What earns the verdict `stalled`."""

from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.reasons import is_at_work, is_unreadable
from triage.model.kinds import LOCKS
from triage.model.snapshot import LONG_WAIT


def is_stalled(outcome: Outcome, graph: Graph) -> bool:
    """Whether the outcome has kept an actor from finishing something for 2.5 s or more."""
    process = graph.process_of(outcome.actors[0])
    # Of the texts, only the kernel's and a job's log say how long a wait has lasted.
    if process.facts.origin not in ("live", "remains") and "kernel" not in process.facts.tools:
        return False
    if outcome.shape == "computation" and not outcome.resources:  # it keeps requests waiting
        return outcome.actors[0].thread.unmoved_for >= LONG_WAIT
    waiters = (waiter for resource in outcome.resources for waiter in resource.waiters)
    lookalikes = process.alike(outcome.actors[0])
    for actor in (*outcome.everyone, *waiters, *lookalikes):
        has_begun_something = (
            actor.mid_task or actor.thread.in_task or (outcome.is_fault and not actor.idle)
        )
        is_stopped = has_begun_something and actor.is_held_up and not is_unreadable(actor)
        if is_stopped and not _is_being_served(actor, graph):
            return True
    return False


def _is_being_served(actor: Actor, graph: Graph) -> bool:
    """A result may take long to compute. A lock should not be held for that long."""
    wait = graph.waits.get(actor)
    if wait is None or actor.kind in (*LOCKS, "gil") or actor.serves_request:
        return False
    return any(map(is_at_work, graph.releasers(wait)))
