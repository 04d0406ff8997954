"""Who holds a Python lock or a permit, by its `with` blocks and its calls of `acquire`."""

from triage.analysis.clues.clue import Clue, Clues, Duty, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS
from triage.model.snapshot import LockState, LockUse

_STATES: dict[str, LockState] = {"holds": "guarded", "took": "taken", "doubted": "doubted"}


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    if (awaited := resource.awaited) is None or awaited.action != "release":
        return
    scenes = filter(None, (scene, *scene.sharers_of(resource)))
    uses = (pair for each in scenes for pair in each.object_uses.get(awaited.key, ()))
    claims = [(actor, use) for actor, use in uses if use.role in _STATES]
    is_lock = resource.kind in LOCKS
    # A bare fork copies a claim, and any thread may release a lock that another took.
    is_only = is_lock and len({actor for actor, _ in claims}) == 1
    for actor, use in claims:
        is_read = use.role == "holds" and (is_only or not is_lock)
        is_sure = is_only and (is_read or (use.role == "took" and actor not in resource.waiters))
        weak = Strength.RELATED if actor in resource.waiters else Strength.PAST_THE_CALL
        strength = Strength.CERTAIN if is_sure else weak if is_lock else Strength.RELATED
        site, reason = None, "its process records it as the one that acquired it"
        if use.frame is not None:
            site = LockUse(use.frame, _STATES[use.role], use.line, use.source)
            how = "is inside `with` on it, from" if use.role == "holds" else "acquired it on"
            reason = f"{actor.name_at(use.frame)} {how} line {use.line}"
        duty: Duty | None = None if is_lock else "permit"
        yield Clue(resource, actor, strength, reason, use.frame, is_read, duty=duty, use=site)
