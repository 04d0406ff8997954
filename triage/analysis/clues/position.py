"""With no link at all, what a thread is doing says how well it could hold a lock or end a wait."""

from collections.abc import Callable
from functools import lru_cache

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS, OF_INTERPRETER, TRAITS, Kind

Supported = tuple[Actor, Strength, str]  # and the reason


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    traits = TRAITS[resource.kind]
    if traits.across or resource.kind in (*OF_INTERPRETER, "task", "loop"):
        return
    if traits.lock:
        supported = _holders_by_kind(process)[resource.kind]
    else:
        support = _as_joined if traits.owned else _as_waker
        supported = _with_reasons(process, lambda actor: support(actor, resource, process))
    for actor, strength, reason in supported:
        if process.waits.get(actor) is not resource:
            yield Clue(resource, actor, strength, reason)


def _holders(kind: Kind, process: IndexedProcess) -> list[Supported]:
    return _with_reasons(process, lambda actor: _as_holder(actor, kind, process))


@lru_cache(maxsize=1)
def _holders_by_kind(process: IndexedProcess) -> dict[Kind, list[Supported]]:
    """Who could hold a lock is the same for every lock of a kind."""
    kinds = {resource.kind for resource in process.resources}
    return {kind: _holders(kind, process) for kind in kinds if TRAITS[kind].lock}


def _with_reasons(
    process: IndexedProcess, support: Callable[[Actor], Strength | None]
) -> list[Supported]:
    supported = []
    for actor in process.weighed:
        if strength := support(actor):
            state = "at rest" if actor.idle or actor.sleeps else "mid-task"
            supported.append((actor, strength, f"it is {state} in {actor.place}"))
    return supported


def _by_activity(actor: Actor) -> Strength:
    stack = actor.stack
    if actor.supervises:
        return Strength.JOINS
    if actor.kind == "unknown" and stack.at_top:
        # Python's frames hide a timer's `sleep`, and a libc with no symbols hides a join.
        return Strength.PAUSED if actor.frames[0].python else Strength.JOINS
    if actor.idle or (actor.sleeps and not stack.mid_task):
        return Strength.PAUSED
    # One that gives up after a timeout would also let go of what it holds.
    return Strength.NEARBY if actor.timed and actor.kind in LOCKS else Strength.BUSY


def _as_holder(actor: Actor, kind: Kind, process: IndexedProcess) -> Strength | None:
    stack = actor.stack
    runs_no_code = kind == "python-lock" and not (stack.interpreted or stack.own)
    if stack.in_idle_pool or runs_no_code:
        return None
    if kind != "python-lock" and not stack.native and (stack.rooted or stack.interpreted):
        # Python code can keep a native lock from one call to the next.
        return {"gil": Strength.PAUSED, "world-stopped": Strength.NEARBY}.get(actor.kind)
    # Threads that came the same way to the same wait cannot all hold one lock.
    is_one_of_many = process.is_one_of_several(actor) and not actor.can_go_on
    return min(_by_activity(actor), Strength.PAUSED) if is_one_of_many else _by_activity(actor)


def _as_joined(actor: Actor, resource: Resource, process: IndexedProcess) -> Strength | None:
    if actor.main or actor.thread.task:
        return None
    return Strength.BUSY if actor.kind == "join" else _by_activity(actor)


def _as_waker(actor: Actor, resource: Resource, process: IndexedProcess) -> Strength | None:
    wait = process.waits.get(actor)
    if wait and wait.kind == "join" and not actor.can_go_on:
        joins_the_waiter = process.waits.get(process.join_target(wait) or actor) is resource
        return None if joins_the_waiter else Strength.PAUSED
    # Unrelated threads that both wait to be woken are not waiting for each other.
    if wait and TRAITS[wait.kind].signalled and not actor.can_go_on:
        return min(_by_activity(actor), Strength.PAUSED)
    return _by_activity(actor)
