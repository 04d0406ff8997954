"""The kernel says which processes have a file lock, but not which of their threads took it."""

from triage.analysis import lock_uses
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.clues.scene import Scene
from triage.analysis.waits import Resource


def clues(resource: Resource, scene: Scene) -> Clues:
    holders = scene.peers_of(resource) if resource.kind == "file-lock" else []
    if holders and scene not in holders:
        for actor in scene.rivals:
            yield Clue(resource, actor, Strength.CERTAIN, "its process lacks it", against=True)
    for holder in holders:
        if holder is None:
            reason = "a process that was not captured has it"
            yield Clue(resource, None, Strength.CERTAIN, reason, absence="unseen")
        else:
            yield from _threads_of(holder, resource)


def _threads_of(holder: Scene, resource: Resource) -> Clues:
    reason = f"the kernel says that process {holder.process.pid} has it"
    reading = resource.first.thread.reading
    takers = {
        actor: use
        for actor in holder.lock_users
        for use in reversed(lock_uses.in_scope(actor))
        # With several file locks in a process, a statement may be about another.
        if use.of_file and not (reading and reading.one_of_several)
    }
    for actor in holder.rivals:
        use = takers.get(actor)
        is_only = len(holder.actors) == 1 or (use and use.state == "taken" and len(takers) == 1)
        if is_only and not resource.shared:
            frame, read = use.frame if use else None, len(holder.actors) == 1
            yield Clue(resource, actor, Strength.CERTAIN, reason, frame, read, use=use)
        elif use:
            yield Clue(resource, actor, Strength.PAST_THE_CALL, reason, use.frame, use=use)
        elif actor in resource.waiters:
            yield Clue(resource, actor, Strength.SELF, reason)
        else:
            rests = actor.idle or actor.sleeps
            yield Clue(resource, actor, Strength.PAUSED if rests else Strength.BUSY, reason)
