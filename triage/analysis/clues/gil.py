"""Who holds the GIL, or keeps a free-threaded interpreter from pausing."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    if resource.kind in ("gil", "stop-world"):
        yield from _holders(resource, scene)
    elif resource.kind == "world-stopped":
        for actor in (each for each in scene.distinct if each.kind == "stop-world"):
            reason = f"it is in {actor.name_at(actor.stack.call.last)}"
            yield Clue(resource, actor, Strength.CERTAIN, reason, actor.stack.call.last)
    elif resource.kind == "gil-handoff" and any(each.kind == "gil" for each in scene.distinct):
        reason = "another thread is about to take the GIL"
        yield Clue(resource, None, Strength.CERTAIN, reason, absence="unseen")


def _holders(resource: Resource, scene: ProcessIndex) -> Clues:
    if marked := next((actor for actor in scene.distinct if actor.thread.gil == "holds"), None):
        reason = "the tool marks it as the holder"
        yield Clue(resource, marked, Strength.CERTAIN, reason, _caller(marked), read=True)
    others = [a for a in scene.rivals if a.kind not in (resource.kind, "world-stopped")]
    for actor in others:
        if not actor.stack.in_idle_pool and (found := _support(actor, resource)):
            yield Clue(resource, actor, *found, _caller(actor))
    for waiter in scene.rivals if resource.kind == "gil" else ():
        if (
            waiter.kind == "gil"
            and waiter.stack.left_interpreter
            and not scene.lookalikes_of(waiter)
        ):
            strength = Strength.SELF if others or resource.waiters[1:] else Strength.RELATED
            reason = f"it came from Python into {waiter.place}"
            yield Clue(resource, waiter, strength, reason, _caller(waiter))


def _support(actor: Actor, resource: Resource) -> tuple[Strength, str] | None:
    stack = actor.stack
    if stack.frees_object:
        return Strength.PAST_THE_CALL, f"{actor.place} frees an object, which needs the GIL"
    if stack.left_interpreter:
        # Code that sleeps or does I/O has usually released the GIL first.
        rests = actor.can_go_on and actor.kind != "running"
        reason = f"it went from Python into {actor.place}, and no frame shows that it let go"
        return Strength.NEARBY if rests else Strength.RELATED, reason
    if stack.interpreted and actor.kind in ("running", "gil-handoff"):
        return Strength.CERTAIN, "it is running Python code"
    if stack.interpreted and actor.kind == "unknown":
        return Strength.BUSY, f"{actor.place} is in a call that the dump does not show"
    if resource.kind != "gil":
        return None
    # One look can fall between a thread's letting go and a waiter's waking.
    if actor.kind == "sleep" and (stack.interpreted or stack.start == resource.first.stack.start):
        return Strength.PAUSED, f"it sleeps in {actor.place}, and may just have released it"
    if stack.native and not stack.interpreted and not actor.idle and not actor.sleeps:
        blocked = actor.kind in LOCKS or actor.kind == "join"
        reason = f"{actor.place} may have taken the GIL, which leaves no frame"
        return Strength.NEARBY if blocked or actor.kind == "running" else Strength.IDLE, reason
    return None


def _caller(actor: Actor) -> int | None:
    python = (index for index in actor.stack.own if actor.frames[index].python)
    return next(python, actor.stack.interpreter_frame)
