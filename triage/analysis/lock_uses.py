"""Sorts the locks that a thread's frames use into the one it asks for and those it may hold."""

from triage.analysis.actors import Actor
from triage.model.kinds import LOCKS
from triage.model.snapshot import LockUse


def wanted(actor: Actor) -> LockUse | None:
    """The outermost use, up to the function that waits, whose line is still being run."""
    if not actor.thread.locks or actor.kind not in LOCKS:
        return None
    site = max(actor.stack.sites, default=0)
    taking = [use for use in actor.thread.locks if use.state == "taking" and use.frame <= site]
    word = actor.thread.reading.address if actor.thread.reading else None
    # One line may take several locks, and a lock may sleep on a word that lies elsewhere.
    at_word = [use for use in taking if covers(use, word)]
    located = [use for use in taking if use.address]
    return next(reversed(at_word or located or taking), None)


def in_scope(actor: Actor) -> list[LockUse]:
    """Returns the locks in the order that they were taken, and then the bare pointers."""
    site = max(actor.stack.sites, default=0) if wanted(actor) else -1
    asking = (use for use in actor.thread.locks if use.state == "taking" and use.frame <= site)
    others = {*asking, leak_of(actor)}
    uses = [use for use in actor.thread.locks if use not in others]
    pointers = sorted((use for use in uses if use.state == "pointer"), key=lambda use: use.frame)
    taken = (use for use in uses if use.state != "pointer")
    return [*sorted(taken, key=lambda use: (-use.frame, use.line or 0)), *pointers]


def given_up(actor: Actor) -> LockUse | None:
    """A wait on a condition releases a mutex, which is taken to be the last one that it took."""
    if actor.stack.plain_call.kind != "condition":
        return None
    mutexes = [use for use in in_scope(actor) if not use.of_file]
    taken = [use for use in mutexes if use.state != "pointer"]
    return taken[-1] if taken else next(iter(mutexes), None)


def leak_of(actor: Actor) -> LockUse | None:
    """A line in its source that would leave the lock which it waits for locked."""
    return next((use for use in actor.thread.locks if use.state == "leaks"), None)


def covers(use: LockUse, address: int | None) -> bool:
    return bool(use.address and address and use.address <= address < use.address + use.size)
