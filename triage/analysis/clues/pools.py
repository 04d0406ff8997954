"""Who has the connections of a dry pool. If all are found, nobody else can give one back."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.snapshot import LockUse


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if (pool := resource.awaited) is None or resource.kind != "permit":
        return
    are_all_found = pool.capacity == pool.borrowed
    for actor, use in process.object_uses.get(pool.key, ()):
        if use.role not in ("borrows", "keeps") or use.frame is None:
            continue
        is_fact = are_all_found and use.role == "borrows"
        where = f", from line {use.line}" if use.line else ""
        yield Clue(
            resource,
            actor,
            Strength.HOLDS if is_fact else Strength.RELATED,
            f"{actor.name_at(use.frame)} has one of the pool's{where}",
            use.frame,
            Basis.SHOWN if is_fact else Basis.GUESSED,
            relation="permit",
            use=LockUse(use.frame, "guarded", use.line, use.source),
            besides_holder=not is_fact,
        )
