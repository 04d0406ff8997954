"""Owners that were read: from a lock's memory, a join's argument, or a debugger's `print`."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS
from triage.model.snapshot import PrintedOwner


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    if target := scene.joined_by(resource):
        yield Clue(resource, target, Strength.CERTAIN, "the join names this thread", read=True)
    elif resource.pthread and None not in scene.by_pthread:
        reason = "the join names a thread that has just ended, or that is not shown"
        yield Clue(resource, None, Strength.CERTAIN, reason, absence="unseen")
    elif resource.kind == "parked":
        reason = "CPython never wakes a thread that it has parked"
        yield Clue(resource, None, Strength.CERTAIN, reason, read=True, absence="never")
    elif TRAITS[resource.kind].owned and resource.kind != "join":
        yield from _stored_owner(resource, scene)
        yield from _printed_owner(resource, scene)


def _stored_owner(resource: Resource, scene: ProcessIndex) -> Clues:
    readings = (waiter.thread.reading for waiter in resource.waiters)
    reading = max((r for r in readings if r and r.owner), key=lambda r: r.steady, default=None)
    read = not (reading and reading.guessed)
    if reading and reading.owner_fate and reading.steady:
        fate = "is not in this process" if reading.owner_fate == "parent" else "no longer exists"
        reason = f"the lock's memory names thread {reading.owner}, which {fate}"
        strength = Strength.PAST_THE_CALL if reading.external else Strength.CERTAIN
        yield Clue(resource, None, strength, reason, read=read, absence=reading.owner_fate)
    elif reading and (owner := scene.thread_of(reading.owner, resource)):
        reason = "the lock's memory names it as the owner"
        yield Clue(resource, owner, Strength.CERTAIN, reason, read=read)
    elif reading and reading.peers:
        reason = f"its owner is in process {reading.peers[0]}, which was not captured"
        yield Clue(resource, None, Strength.CERTAIN, reason, absence="unseen")


def _printed_owner(resource: Resource, scene: ProcessIndex) -> Clues:
    for printed in scene.process.owners if resource.kind == "mutex" else ():
        same_address = printed.address is not None and printed.address == resource.address
        named = same_address or (bool(resource.symbol) and printed.expression == resource.symbol)
        owner = scene.by_tid.get(printed.tid)
        if owner and (named or _is_meant(printed, resource, scene)):
            reason = f"the printed mutex has __owner = {printed.tid}"
            yield Clue(resource, owner, Strength.CERTAIN, reason, read=named)


def _is_meant(printed: PrintedOwner, resource: Resource, scene: ProcessIndex) -> bool:
    """People print the mutex that the selected thread waits for, or the only one waited for."""
    if printed.address and resource.address:
        return False
    if selected := scene.by_tid.get(printed.selected or 0):
        printed_there = [each for each in scene.process.owners if each.selected == printed.selected]
        return scene.waits.get(selected) is resource and len(printed_there) == 1
    mutexes = [each for each in scene.resources if each.kind == "mutex" and each.first.stack.own]
    return mutexes == [resource] and len(scene.process.owners) == 1 and resource.symbol is None
