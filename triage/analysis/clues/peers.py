"""Threads of another process: a child, a worker, or whoever has the other end of a pipe."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.clues.reach import handler_reason
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import PIPES, SOCKETS, TRAITS
from triage.model.snapshot import THIS_PROCESS


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    if TRAITS[resource.kind].across and resource.kind not in ("worker", *SOCKETS):
        yield from _named_peers(resource, scene)
    elif resource.kind in ("worker", "future") and scene.process.pid is not None:
        if resource.awaited:  # its pool was read
            return
        yield from _workers(resource, scene)


def _named_peers(resource: Resource, scene: ProcessIndex) -> Clues:
    reading, peers = resource.first.thread.reading, scene.peers_of(resource)
    all_seen = peers and all(peer and 0 < len(peer.distinct) == len(peer.rivals) for peer in peers)
    if reading is None and (relatives := _relatives(resource, scene)):
        reason = "its process is that one's " + ("child" if resource.kind == "child" else "parent")
        yield from (Clue(resource, each.main, Strength.BUSY, reason) for each in relatives)
        reason = "the dump does not show which process it waits for"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
        return
    if not all_seen or (reading and reading.external):
        reason = "a process that was not captured can end it"
        yield Clue(resource, None, Strength.CERTAIN, reason, absence="unseen")
        return
    reason = "its process " + ("is the child" if resource.kind == "child" else "has the other end")
    for peer in filter(None, peers):
        yield from _threads_of(peer, resource, scene, reason)
        if handled := _handler_reason(peer, resource, scene):
            yield Clue(resource, None, Strength.PAUSED, handled, absence="unseen")


def _relatives(resource: Resource, scene: ProcessIndex) -> list[ProcessIndex]:
    """In a dump of a family. A child's queue mostly goes to its parent."""
    if resource.kind == "child":
        return [child for child in scene.children if not child.main.idle]
    return [scene.parent] if scene.parent and resource.kind == "pipe-write" else []


def _threads_of(peer: ProcessIndex, resource: Resource, scene: ProcessIndex, reason: str) -> Clues:
    key, action = _key(resource, peer), _action(resource)
    able = [actor for actor, use in peer.object_uses.get(key or "", ()) if use.action == action]
    # When a process ends, its end of a pipe is closed.
    exits = [] if _has_other_end_too(resource, scene) else [peer.leader]
    everyone = dict.fromkeys([*peer.rivals, *able, *exits])
    kept = [a for a in everyone if not (key and a.is_followed) or a in able or a in exits]
    # A queue's feeder at rest has nothing to write until one of the others puts it.
    kept = [a for a in kept if not (key and a.stack.is_helper and a.idle and not a.can_go_on)]
    is_read = not any(actor.can_go_on for actor in everyone if actor not in kept)
    for actor in kept:
        rests = actor.idle or actor.sleeps
        is_tied = actor in able and resource.kind != "child" and not actor.parked
        acts = actor is peer.leader or TRAITS[actor.kind].across or is_tied or not rests
        strength = Strength.BUSY if acts else Strength.PAUSED
        yield Clue(resource, actor, strength, reason, read=is_read)


def _handler_reason(peer: ProcessIndex, resource: Resource, scene: ProcessIndex) -> str | None:
    if not TRAITS[resource.kind].by_handler:
        return None
    if (key := _key(resource, peer)) and peer.process.handler_uses is not None:
        return handler_reason(peer, key, _action(resource))
    # A pipe to itself is how a handler of any signal wakes a program, unless it is a queue's.
    to_itself = peer is scene and not resource.first.stack.has("fetch")
    signals = peer.process.handlers or (peer.process.caught if to_itself else ())
    return f"process {peer.process.pid} handles {signals[0]}" if signals else None


def _key(resource: Resource, peer: ProcessIndex) -> str | None:
    """Of the Python object through which alone that process's code can end the wait."""
    if resource.kind == "child":
        return THIS_PROCESS
    reading = resource.first.thread.reading
    key = reading.far_end if reading else None
    # Otherwise it may use a bare descriptor, which we cannot follow.
    return key if resource.awaited or key in peer.object_uses else None


def _action(resource: Resource) -> str:
    return {"pipe-read": "put", "pipe-write": "get"}.get(resource.kind, "end")


def _has_other_end_too(resource: Resource, scene: ProcessIndex) -> bool:
    reading = resource.first.thread.reading
    return resource.kind in PIPES and reading is not None and scene.process.pid in reading.peers


def _workers(resource: Resource, scene: ProcessIndex) -> Clues:
    for actor in (actor for child in scene.children for actor in child.rivals):
        is_worker = resource.kind == "worker" or actor.stack.has("task")
        at_work = not actor.idle or (actor.main and actor.sleeps)
        if is_worker and at_work and not actor.stack.has("fetch"):
            yield Clue(resource, actor, Strength.RELATED, "it is at work in a child process")
    if resource.kind == "worker":
        if scene.children and all(child.main.stack.has("fetch") for child in scene.children):
            reason = "every worker of the pool is idle, so none has the task"
            yield Clue(resource, None, Strength.BUSY, reason, absence="exited")
        reason = "a worker process that is idle, or was not captured, may yet answer"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
