"""Blocking calls that are made with the GIL held, though nobody is stuck on them yet."""

from collections.abc import Iterator

from triage.analysis.actors import Actor
from triage.analysis.grading import Basis, Evidence
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.model.kinds import OF_INTERPRETER

_NOT_BLOCKING = OF_INTERPRETER | {"running", "unknown", "spin", "python-wait", "python-lock"}


def gil_hazards(graph: Graph, in_a_fault: set[Actor]) -> Iterator[Outcome]:
    if graph.catalogue.messages_with("gil-assertion", graph.snapshot.messages):
        yield _hazard((), Basis.READ)
    for process in graph.processes:
        counted = [actor for actor in process.actors if actor.thread.hits]
        for actor in counted if process.facts.origin == "audit" else process.relevant:
            blocks = actor.kind not in _NOT_BLOCKING and actor not in in_a_fault
            if blocks and (basis := _holds_gil(actor, graph)):
                yield _hazard((actor,), basis, count=actor.thread.hits or 1)


def _hazard(actors: tuple[Actor, ...], basis: Basis, count: int = 1) -> Outcome:
    evidence = Evidence((basis,))
    return Outcome("gil-held", "hazard", actors, evidence=evidence, is_harmless=True, count=count)


def _holds_gil(actor: Actor, graph: Graph) -> Basis | None:
    reading = actor.thread.reading
    if actor.thread.gil == "holds":
        return Basis.READ if reading is None or reading.steady else None
    for resource in graph.held.get(actor, ()):
        if resource.kind == "gil" and graph.best[resource][0].is_link:
            return graph.best[resource][0].basis
    return Basis.GUESSED if actor.stack.frees_object and not reading else None
