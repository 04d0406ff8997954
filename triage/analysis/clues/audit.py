"""In a predicted hang, who holds what was seen in the run."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    reading = resource.first.thread.reading
    if reading and (owner := process.by_tid.get(reading.owner)) and owner.thread.predicted:
        use = next(iter(owner.thread.locks), None)
        frame = use.frame if use else None
        yield Clue(
            resource, owner, Strength.HOLDS, "the audit saw that", frame, Basis.READ, use=use
        )
