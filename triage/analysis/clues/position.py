"""With no tie at all, what a thread is doing says how well it could hold a lock or end a wait."""

from collections.abc import Callable
from functools import lru_cache

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.catalogue import Role
from triage.model.kinds import LOCKS, OF_INTERPRETER, TRAITS, Kind

_EXITING: tuple[Role, ...] = ("thread-exit", "forced-exit")

Supported = tuple[Actor, Strength, str]  # and the reason


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    traits = TRAITS[resource.kind]
    if traits.across or resource.kind in (*OF_INTERPRETER, "task", "loop"):
        return
    if traits.lock:
        supported = _holders_by_kind(scene)[resource.kind]
    else:
        support = _as_joined if traits.owned else _as_waker
        supported = _with_reasons(scene, lambda actor: support(actor, resource, scene))
    for actor, strength, reason in supported:
        if scene.waits.get(actor) is not resource:
            yield Clue(resource, actor, strength, reason)


def _holders(kind: Kind, scene: ProcessIndex) -> list[Supported]:
    return _with_reasons(scene, lambda actor: _as_holder(actor, kind, scene))


@lru_cache(maxsize=1)
def _holders_by_kind(scene: ProcessIndex) -> dict[Kind, list[Supported]]:
    """Who could hold a lock is the same for every lock of a kind."""
    kinds = {resource.kind for resource in scene.resources}
    return {kind: _holders(kind, scene) for kind in kinds if TRAITS[kind].lock}


def _with_reasons(
    scene: ProcessIndex, support: Callable[[Actor], Strength | None]
) -> list[Supported]:
    supported = []
    for actor in scene.rivals:
        if strength := support(actor):
            state = "at rest" if actor.idle or actor.sleeps else "mid-task"
            state = "exiting" if actor.stack.has(*_EXITING) else state
            supported.append((actor, strength, f"it is {state} in {actor.place}"))
    return supported


def standing(actor: Actor) -> Strength:
    stack = actor.stack
    if actor.supervises:
        return Strength.JOINS
    if actor.kind == "unknown" and stack.at_top and actor.frames[0].python:
        return Strength.PAUSED  # Python frames hide a timer's `sleep`
    if actor.idle or (actor.sleeps and not stack.mid_task):
        # A main thread that sleeps is as likely to be in the middle of something as to be a timer.
        is_timer_or_loop = stack.at_top and not (actor.main and actor.sleeps)
        return Strength.IDLE if is_timer_or_loop or stack.in_idle_pool else Strength.PAUSED
    # One that gives up after a timeout would also let go of what it holds.
    return Strength.NEARBY if actor.timed and actor.kind in LOCKS else Strength.BUSY


def _as_holder(actor: Actor, kind: Kind, scene: ProcessIndex) -> Strength | None:
    stack = actor.stack
    runs_no_code = kind == "python-lock" and not (stack.interpreted or stack.own)
    if stack.in_idle_pool or runs_no_code:
        return None
    if kind != "python-lock" and not stack.native and (stack.rooted or stack.interpreted):
        # Python code can keep a native lock from one call to the next.
        return {"gil": Strength.PAUSED, "world-stopped": Strength.NEARBY}.get(actor.kind)
    # Threads that came the same way to the same wait cannot all hold one lock.
    is_one_of_many = scene.lookalikes_of(actor) and not actor.can_go_on
    return min(standing(actor), Strength.PAUSED) if is_one_of_many else standing(actor)


def _as_joined(actor: Actor, resource: Resource, scene: ProcessIndex) -> Strength | None:
    if actor.main or actor.thread.task:
        return None
    if actor.stack.has(*_EXITING):
        return Strength.PAST_THE_CALL
    return Strength.BUSY if actor.kind == "join" else standing(actor)


def _as_waker(actor: Actor, resource: Resource, scene: ProcessIndex) -> Strength | None:
    wait = scene.waits.get(actor)
    if wait and wait.kind == "join" and not actor.can_go_on:
        joins_the_waiter = scene.waits.get(scene.joined_by(wait) or actor) is resource
        return None if joins_the_waiter else Strength.IDLE
    # Unrelated threads that both wait to be woken are not waiting for each other.
    if wait and TRAITS[wait.kind].signalled and not actor.can_go_on:
        return min(standing(actor), Strength.PAUSED)
    return standing(actor)
