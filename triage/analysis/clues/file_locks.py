"""The kernel says which processes have a file lock, but not which of their threads took it."""

from triage.analysis import lock_uses
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.snapshot import DATABASE, LockUse


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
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


def _with_connections(holder: ProcessIndex) -> dict[Actor, LockUse]:
    """Who has a SQLite connection in hand, other than the one on which it is itself waiting."""
    takers: dict[Actor, LockUse] = {}
    for actor in holder.actors:
        uses = [use for use in actor.thread.uses if use.key.startswith(DATABASE)]
        waits_on = uses[-1].key if uses and actor.kind == "file-lock" else None
        if use := next((each for each in uses if each.key != waits_on), None):
            takers[actor] = LockUse(use.frame or 0, "doubted", use.line, use.source, of_file=True)
    return takers


def _threads_of(holder: ProcessIndex, resource: Resource) -> Clues:
    reason = f"the kernel says that process {holder.process.pid} has it"
    reading = resource.first.thread.reading
    takers = {
        actor: use
        for actor in holder.lock_users
        for use in reversed(lock_uses.in_scope(actor))
        # With several file locks in a process, a statement may be about another.
        if use.of_file and not (reading and reading.one_of_several)
    }
    takers |= _with_connections(holder)
    for actor in dict.fromkeys([*holder.rivals, *takers]):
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
