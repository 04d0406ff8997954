"""Owners that were read: from a lock's memory, a join's argument, or a debugger's `print`."""

from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS
from triage.model.snapshot import PrintedOwner

_PRINTABLE = ("mutex", "read-lock", "write-lock")


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if target := process.join_target(resource):
        yield Clue(resource, target, Strength.HOLDS, "the join names this thread", basis=Basis.READ)
    elif resource.pthread and None not in process.by_pthread:
        reason = "the join names a thread that has just ended, or that is not shown"
        yield unseen(resource, reason, Basis.READ)
    elif resource.kind == "parked":
        reason = "CPython never wakes a thread that it has parked"
        yield Clue(resource, None, Strength.HOLDS, reason, basis=Basis.READ, absence="never")
    elif TRAITS[resource.kind].owned and resource.kind != "join":
        yield from _stored_owner(resource, process)
        yield from _printed_owner(resource, process)


def _stored_owner(resource: Resource, process: IndexedProcess) -> Clues:
    readings = (waiter.thread.reading for waiter in resource.waiters)
    reading = max((r for r in readings if r and r.owner), key=lambda r: r.steady, default=None)
    if reading is None:
        return
    basis = Basis.SHOWN if reading.guessed else Basis.READ
    if reading.owner_fate and reading.steady:
        fate = "is not in this process" if reading.owner_fate == "parent" else "no longer exists"
        reason = f"the lock's memory names thread {reading.owner}, which {fate}"
        if reading.external:  # the owner may be in a process that we cannot see
            basis = Basis.GUESSED
        yield Clue(resource, None, Strength.HOLDS, reason, basis=basis, absence=reading.owner_fate)
        # A lock that the forking thread held keeps its old id, and the child's main thread has it.
        if reading.owner_fate == "parent" and process.waits.get(process.main) is not resource:
            reason = "it may have held it when it called fork"
            yield Clue(resource, process.main, Strength.HOLDS, reason, basis=basis)
    elif owner := process.thread_of(reading.owner, resource):
        reason = "the lock's memory names it as the owner"
        yield Clue(resource, owner, Strength.HOLDS, reason, basis=basis)
    elif reading.peers:
        reason = f"its owner is in process {reading.peers[0]}, which was not captured"
        yield unseen(resource, reason, Basis.READ)


def _printed_owner(resource: Resource, process: IndexedProcess) -> Clues:
    for printed in process.facts.owners if resource.kind in _PRINTABLE else ():
        same_address = printed.address is not None and printed.address == resource.address
        named = same_address or (bool(resource.symbol) and printed.expression == resource.symbol)
        owner = process.by_tid.get(printed.tid)
        if owner and (named or _is_meant(printed, resource, process)):
            reason = f"the dump prints thread {printed.tid} as its owner"
            basis = Basis.READ if named else Basis.SHOWN
            yield Clue(resource, owner, Strength.HOLDS, reason, basis=basis)
        elif process.facts.complete and not owner and _is_meant(printed, resource, process):
            reason = f"the dump prints thread {printed.tid} as its owner, and has no such thread"
            yield Clue(resource, None, Strength.HOLDS, reason, absence="exited")
        elif owner and _is_unnamed_section(resource) and owner not in resource.waiters:
            reason = "the dump prints it as the owner of a critical section"
            yield Clue(resource, owner, Strength.RELATED, reason)


def _is_unnamed_section(resource: Resource) -> bool:
    """A 64-bit stack does not show which critical section a thread wants."""
    return resource.address is None and resource.first.stack.has("recursive")


def _is_meant(printed: PrintedOwner, resource: Resource, process: IndexedProcess) -> bool:
    """People print the mutex that the selected thread waits for, or the only one waited for."""
    if printed.address and resource.address:
        return False
    if selected := process.by_tid.get(printed.selected or 0):
        printed_there = [each for each in process.facts.owners if each.selected == printed.selected]
        return process.waits.get(selected) is resource and len(printed_there) == 1
    mutexes = [each for each in process.resources if each.kind == "mutex" and each.first.stack.own]
    return mutexes == [resource] and len(process.facts.owners) == 1 and resource.symbol is None
