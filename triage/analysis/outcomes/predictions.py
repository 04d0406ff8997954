"""The hangs that an audit predicts. Each is a process of its own, in which everyone is stuck."""

from collections.abc import Iterator

from triage.analysis.grading import Basis, Evidence
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome


def predictions(graph: Graph) -> Iterator[Outcome]:
    """Each order was read. That they can meet is not, since the program's data may forbid it."""
    for process in graph.processes:
        facts = [actor.thread.predicted for actor in process.actors if actor.thread.predicted]
        clues = [clue for each in process.resources for clue in graph.best[each] if facts]
        # As in a real knot, the GIL's holder comes first.
        clues.sort(key=lambda clue: (clue.resource.kind != "gil", clue.actor and clue.actor.ref))
        if actors := tuple(clue.actor for clue in clues if clue.actor):
            is_assumed = any(each.assumption for each in facts)
            yield Outcome(
                "cycle",
                "hazard",
                actors,
                tuple(clue.resource for clue in clues),
                tuple(clues),
                queued=tuple(actor for actor in process.actors if actor not in actors),
                evidence=Evidence((Basis.GUESSED if is_assumed else Basis.SHOWN,)),
                is_harmless=True,
            )
