"""The kernel says which processes have a file lock, but not which of their threads took it."""

from triage.analysis import lock_uses
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, against, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.snapshot import DATABASE, LockUse


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    holders = process.peers_of(resource) if resource.kind == "file-lock" else []
    if not holders:
        return
    basis = _basis(resource, holders)
    for actor in () if process in holders else process.weighed:
        yield against(resource, actor, "its process does not have it")
    for holder in holders:
        if holder is None or len(holder.weighed) < len(holder.relevant):
            yield unseen(resource, "a process that was not captured whole has it", basis)
        if holder is not None:
            yield from _threads_of(holder, resource, basis)


def _basis(resource: Resource, holders: list[IndexedProcess | None]) -> Basis:
    if resource.shared:  # there may be more holders
        return Basis.GUESSED
    names_threads = all(holder and len(holder.actors) == 1 for holder in holders)
    return Basis.READ if names_threads else Basis.SHOWN


def _threads_of(holder: IndexedProcess, resource: Resource, basis: Basis) -> Clues:
    reason = f"the kernel says that process {holder.facts.pid} has it"
    takers = _with_lock_statements(holder, resource) | _with_connections(holder)
    threads = (actor for actor in holder.weighed if not actor.stack.is_helper)
    for actor in dict.fromkeys([*threads, *takers]):
        use = takers.get(actor)
        if len(holder.actors) == 1:
            strength = Strength.HOLDS
        elif use:
            strength = Strength.PAST_THE_CALL
        elif actor in resource.waiters:
            strength = Strength.SELF
        else:
            strength = Strength.PAUSED if actor.idle or actor.sleeps else Strength.BUSY
        yield Clue(resource, actor, strength, reason, use.frame if use else None, basis, use=use)


def _with_lock_statements(holder: IndexedProcess, resource: Resource) -> dict[Actor, LockUse]:
    reading = resource.first.thread.reading
    if reading and reading.one_of_several:  # a statement may be about another of its file locks
        return {}
    return {
        actor: use
        for actor in holder.lock_users
        for use in reversed(lock_uses.in_scope(actor))
        if use.of_file
    }


def _with_connections(holder: IndexedProcess) -> dict[Actor, LockUse]:
    """The actors that have a SQLite connection in hand, other than the one that they wait on."""
    takers: dict[Actor, LockUse] = {}
    for actor in holder.actors:
        uses = [use for use in actor.thread.uses if use.key.startswith(DATABASE)]
        waits_on = uses[-1].key if uses and actor.kind == "file-lock" else None
        if use := next((each for each in uses if each.key != waits_on), None):
            takers[actor] = LockUse(use.frame or 0, "doubted", use.line, use.source, of_file=True)
    return takers
