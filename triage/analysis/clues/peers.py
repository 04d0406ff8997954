"""Threads of another process: a child, a worker, or whoever has the other end of a pipe."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.clues.scene import Scene
from triage.analysis.waits import Resource
from triage.kinds import SOCKETS, TRAITS


def clues(resource: Resource, scene: Scene) -> Clues:
    if TRAITS[resource.kind].across and resource.kind not in ("worker", *SOCKETS):
        yield from _named_peers(resource, scene)
    elif resource.kind in ("worker", "future") and scene.process.pid is not None:
        yield from _workers(resource, scene)


def _named_peers(resource: Resource, scene: Scene) -> Clues:
    reading, peers = resource.first.thread.reading, scene.peers_of(resource)
    all_seen = peers and all(peer and 0 < len(peer.unlike) == len(peer.rivals) for peer in peers)
    if not all_seen or (reading and reading.external):
        reason = "a process that was not captured can end it"
        yield Clue(resource, None, Strength.CERTAIN, reason, absence="unseen")
        return
    reason = "its process " + ("is the child" if resource.kind == "child" else "has the other end")
    for peer in filter(None, peers):
        for actor in peer.rivals:
            acts = actor.main or TRAITS[actor.kind].across or not (actor.idle or actor.sleeps)
            strength = Strength.BUSY if acts else Strength.PAUSED
            yield Clue(resource, actor, strength, reason, read=True)
        # A pipe to itself is how a handler of any signal wakes a program, unless it is a queue's.
        to_itself = peer is scene and not resource.first.stack.has("fetch")
        signals = peer.process.handlers or (peer.process.caught if to_itself else ())
        if TRAITS[resource.kind].by_handler and signals:
            handles = f"process {peer.process.pid} handles {signals[0]}"
            yield Clue(resource, None, Strength.PAUSED, handles, absence="unseen")


def _workers(resource: Resource, scene: Scene) -> Clues:
    for actor in (actor for child in scene.children for actor in child.rivals):
        is_worker = resource.kind == "worker" or actor.stack.has("task")
        at_work = not actor.idle or (actor.main and actor.sleeps)
        if is_worker and at_work and not actor.stack.has("fetch"):
            yield Clue(resource, actor, Strength.RELATED, "it is at work in a child process")
    if resource.kind == "worker":
        reason = "a worker process that is idle, or was not captured, may yet answer"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
