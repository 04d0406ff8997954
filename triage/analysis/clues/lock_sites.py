"""A frame that took the lock: by a guard variable in scope, or by a statement above its line."""

from triage.analysis import lock_uses
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.snapshot import LockUse
from triage.names import last_name


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if resource.kind not in ("mutex", "read-lock", "write-lock"):
        return
    asked = next(filter(None, map(lock_uses.wanted, resource.waiters[:100])), None)
    readings = (waiter.thread.reading for waiter in resource.waiters[:100])
    owner = next((reading.owner for reading in readings if reading and reading.owner), None)
    for actor in (
        filter(None, [process.thread_of(owner, resource)]) if owner else process.lock_users
    ):
        given_up = lock_uses.given_up(actor)
        for use in lock_uses.in_scope(actor):
            # The lock's own memory outweighs a guess at which one the condition released.
            if use is given_up and not (owner and _is_the_one(use, asked, resource)):
                continue
            is_owners_guess = owner and use.line and not (use.address or use.of_file)
            fallback = Strength.BUSY if is_owners_guess else None
            if strength := _support(use, actor, asked, resource) or fallback:
                is_guard = strength == Strength.HOLDS and use.state in ("guarded", "local")
                basis = Basis.SHOWN if is_guard else Basis.GUESSED
                yield Clue(
                    resource, actor, strength, _reason(use, actor), use.frame, basis, use=use
                )


def _is_the_one(use: LockUse, asked: LockUse | None, resource: Resource) -> bool:
    if use.address and resource.address:
        return lock_uses.covers(use, resource.address)
    return _has_same_name(use, asked)


def _has_same_name(use: LockUse, asked: LockUse | None) -> bool:
    wanted = last_name(asked.expression or "") if asked else ""
    return bool(use.expression) and last_name(use.expression or "") == wanted


def _support(
    use: LockUse, actor: Actor, asked: LockUse | None, resource: Resource
) -> Strength | None:
    is_waiters_own = use.frame <= (actor.stack.site or 0) and actor in resource.waiters
    if use.of_file or (use.state == "local" and is_waiters_own):  # still being constructed
        return None
    if use.state == "pointer":
        points = use.address == resource.address and not (is_waiters_own or actor.supervises)
        return Strength.NEARBY if points else None
    is_sure = use.state in ("guarded", "taken", "local")
    # Another process may have the same memory at another address.
    is_here = actor.ref.process == resource.first.ref.process
    if use.address and resource.address and is_here:
        is_it = lock_uses.covers(use, resource.address)
        return (Strength.HOLDS if is_sure else Strength.PAST_THE_CALL) if is_it else None
    if _has_same_name(use, asked):
        return Strength.RELATED  # the same member, of what may be another object
    return None


def _reason(use: LockUse, actor: Actor) -> str:
    name = actor.name_at(use.frame)
    if use.state == "pointer":
        return f"{name} keeps its address in a register or a local"
    if use.line is None:
        return f"a guard for it is among the locals of {name}"
    if use.state == "guarded":
        return f"a guard for it is alive in {name}, from line {use.line}"
    what = f"`{use.expression}`" if use.expression else "it"
    ending = ", and has not unlocked it" if use.state == "taken" else ""
    return f"{name} takes {what} on line {use.line}{ending}"
