"""Threads of another process: a child, a worker, or whoever has the other end of a pipe."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.clues.reach import signal_handlers
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import PIPES, TRAITS
from triage.model.snapshot import THIS_PROCESS, Action

_ACTIONS: dict[str, Action] = {"pipe-read": "put", "pipe-write": "get", "child": "end"}
# The kernel's stacks say nothing of parents, but people paste those of a parent and its child.
_FACING = {"child": "pipe-write", "pipe-write": "child"}


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if resource.kind in _ACTIONS:
        is_read = resource.first.thread.reading is not None
        yield from _named_peers(resource, process) if is_read else _relatives(resource, process)
    elif resource.kind in ("worker", "future") and not resource.awaited:
        yield from _workers(resource, process)


def _named_peers(resource: Resource, process: IndexedProcess) -> Clues:
    """The kernel names the processes, and any thread of theirs could end the wait."""
    reading, peers = resource.first.thread.reading, process.peers_of(resource)
    are_weighed = all(peer and 0 < len(peer.relevant) == len(peer.weighed) for peer in peers)
    is_fifo = reading is not None and reading.is_at_full_fifo
    if not (peers and are_weighed) or (reading and reading.external and not is_fifo):
        yield unseen(resource, "a process that was not captured can end it", Basis.READ)
        return
    if is_fifo:
        yield unseen(resource, "any process may open that FIFO", Basis.READ, Strength.UNLIKELY)
    reason = "its process " + ("is the child" if resource.kind == "child" else "has the other end")
    for peer in filter(None, peers):
        for actor, strength in _strengths(peer, resource, process).items():
            yield Clue(resource, actor, strength, reason, basis=Basis.READ)
        if TRAITS[resource.kind].by_handler:
            yield from _handlers(peer, resource, process)


def _relatives(resource: Resource, process: IndexedProcess) -> Clues:
    """Guesses for a dump of a family of processes. A child's queue mostly goes to its parent."""
    if resource.kind == "child":
        for child in (each for each in process.children if not each.main.idle):
            yield Clue(resource, child.main, Strength.BUSY, "its process is that one's child")
    elif resource.kind == "pipe-write" and process.parent:
        reason = "its process is that one's parent"
        yield Clue(resource, process.parent.main, Strength.BUSY, reason)
    if resource.kind in _FACING and resource.first.stack.has("kernel"):
        for other in (each.main for each in process.everyone.values() if each is not process):
            if other.kind == _FACING[resource.kind]:
                yield Clue(resource, other, Strength.BUSY, "its stack was pasted with that one's")
    yield unseen(resource, "the dump does not show which process it waits for")


def _strengths(
    peer: IndexedProcess, resource: Resource, process: IndexedProcess
) -> dict[Actor, Strength]:
    key, action = _key(resource, peer), _ACTIONS[resource.kind]
    able = [actor for actor, use in peer.object_uses.get(key or "", ()) if use.action == action]
    # When a process ends, its end of a pipe is closed.
    closer = None if _has_other_end_too(resource, process) else peer.leader
    strengths = {}
    for actor in filter(None, (*peer.weighed, *able, closer)):
        cannot_reach = key and actor.reach_known and actor not in able and actor is not closer
        rests = (actor.idle or actor.sleeps) and not TRAITS[actor.kind].across
        # A queue's feeder at rest has nothing to write until one of the others puts it.
        is_idle_feeder = actor.stack.is_helper and actor.idle and not actor.can_go_on
        if cannot_reach or is_idle_feeder:
            strengths[actor] = Strength.UNLIKELY
        elif actor is peer.leader or actor in able or not rests:
            strengths[actor] = Strength.BUSY
        else:
            strengths[actor] = Strength.PAUSED
    return strengths


def _handlers(peer: IndexedProcess, resource: Resource, process: IndexedProcess) -> Clues:
    if (key := _key(resource, peer)) and peer.facts.handler_uses is not None:
        yield from signal_handlers(resource, peer, key, _ACTIONS[resource.kind], Basis.READ)
        return
    # A pipe to itself is how a handler of any signal wakes a program, unless it is a queue's.
    to_itself = peer is process and not resource.first.stack.has("fetch")
    if signals := peer.facts.handlers or (peer.facts.caught if to_itself else ()):
        strength = Strength.PAUSED if peer is process else Strength.UNLIKELY
        yield unseen(
            resource, f"process {peer.facts.pid} handles {signals[0]}", Basis.READ, strength
        )


def _key(resource: Resource, peer: IndexedProcess) -> str | None:
    """The key of the Python object through which alone that process's code can end the wait."""
    if resource.kind == "child":
        return THIS_PROCESS
    reading = resource.first.thread.reading
    key = reading.far_end if reading else None
    # Otherwise it may use a bare descriptor, which we cannot follow.
    return key if resource.awaited or key in peer.object_uses else None


def _has_other_end_too(resource: Resource, process: IndexedProcess) -> bool:
    reading = resource.first.thread.reading
    return resource.kind in PIPES and reading is not None and process.facts.pid in reading.peers


def _workers(resource: Resource, process: IndexedProcess) -> Clues:
    """Guesses for a pool of processes whose objects were not read."""
    for actor in (actor for child in process.children for actor in child.weighed):
        is_worker = resource.kind == "worker" or actor.stack.has("task")
        at_work = not actor.idle or (actor.main and actor.sleeps)
        if is_worker and at_work and not actor.stack.has("fetch"):
            yield Clue(resource, actor, Strength.RELATED, "it is at work in a child process")
    if resource.kind == "worker":
        if process.children and all(child.main.stack.has("fetch") for child in process.children):
            reason = "every worker of the pool is idle, so none has the task"
            yield Clue(resource, None, Strength.BUSY, reason, absence="exited")
        yield unseen(resource, "a worker process that is idle, or was not captured, may yet answer")
