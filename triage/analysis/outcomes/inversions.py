"""Locks that were taken in opposite orders at different times, as ThreadSanitizer reports them."""

from collections import defaultdict
from collections.abc import Iterator

from triage.analysis.actors import Actor
from triage.analysis.components import strongly_connected
from triage.analysis.grading import Basis, Evidence
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome


def inversions(graph: Graph) -> Iterator[Outcome]:
    """Each is a hazard: the run need not have hung."""
    for process in (each for each in graph.processes if "sanitizer" in each.facts.tools):
        takers: dict[tuple[str, str], Actor] = {}
        taken_under: dict[str, list[str]] = defaultdict(list)
        for actor in process.actors:
            if (order := actor.thread.acquisition) and order.holding:
                takers.setdefault((order.holding, order.lock), actor)
                taken_under[order.holding].append(order.lock)
                taken_under.setdefault(order.lock, [])
        for ring in (set(each) for each in strongly_connected(taken_under) if each[1:]):
            actors = tuple(actor for order, actor in takers.items() if ring.issuperset(order))
            yield Outcome("inversion", "hazard", actors, evidence=Evidence((Basis.READ,)))
