"""Who holds a Python lock or a permit, by its `with` blocks and its calls of `acquire`."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS
from triage.model.snapshot import LockState, LockUse, ObjectUse

_STATES: dict[str, LockState] = {"holds": "guarded", "took": "taken", "doubted": "doubted"}


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if (awaited := resource.awaited) is None or awaited.ended_by != "release":
        return
    sharers = filter(None, (process, *process.sharers_of(resource)))
    uses = (pair for each in sharers for pair in each.object_uses.get(awaited.key, ()))
    claims = [(actor, use) for actor, use in uses if use.role in _STATES]
    # A bare fork copies a claim, and any thread may release a lock that another took.
    is_only_claimant = len({actor for actor, _ in claims}) == 1
    for actor, use in claims:
        reason, site = _reason(actor, use), _site(use)
        if resource.kind not in LOCKS:  # there may be other permits, and anyone may add one
            yield Clue(
                resource, actor, Strength.RELATED, reason, use.frame, relation="permit", use=site
            )
        elif is_only_claimant and use.role == "holds":
            yield Clue(resource, actor, Strength.HOLDS, reason, use.frame, Basis.READ, use=site)
        else:
            strength = Strength.RELATED if actor in resource.waiters else Strength.PAST_THE_CALL
            yield Clue(resource, actor, strength, reason, use.frame, use=site)


def _reason(actor: Actor, use: ObjectUse) -> str:
    if use.frame is None:
        return "its process records it as the one that acquired it"
    how = "is inside `with` on it, from" if use.role == "holds" else "acquired it on"
    return f"{actor.name_at(use.frame)} {how} line {use.line}"


def _site(use: ObjectUse) -> LockUse | None:
    return (
        None if use.frame is None else LockUse(use.frame, _STATES[use.role], use.line, use.source)
    )
