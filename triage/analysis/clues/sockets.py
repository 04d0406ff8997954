"""The threads of the process that has the other end of a local connection."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import SOCKETS


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    waiter, reading = resource.first, resource.first.thread.reading
    for peer in process.peers_of(resource) if resource.kind in SOCKETS else ():
        if peer is None or reading is None:
            yield unseen(resource, "a process that was not captured has the other end", Basis.READ)
            continue
        for actor in (each for each in peer.actors if _faces(each, waiter)):
            # Where each side has a thread that only reads, both are idle, and others will write.
            expects = not (actor.idle and waiter.idle) or (actor.main and waiter.main)
            reason = "it waits in the same way on the other end"
            yield Clue(
                resource, actor, Strength.RELATED, reason, relation="peer" if expects else None
            )
        reason = "its process has " + ("the other end" if reading.accepted else "not accepted it")
        for actor in peer.weighed:
            is_fellow_client = peer is process and actor.kind == "permit" and reading.outbound
            if (actor not in resource.waiters or not reading.accepted) and not is_fellow_client:
                rests = (actor.idle or actor.sleeps) and actor.kind not in SOCKETS
                yield Clue(resource, actor, Strength.PAUSED if rests else Strength.BUSY, reason)


def _faces(actor: Actor, waiter: Actor) -> bool:
    ours, theirs = waiter.thread.reading, actor.thread.reading
    return bool(ours and theirs and actor.kind == waiter.kind and theirs.address == ours.peer_end)
