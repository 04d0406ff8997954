"""Who holds the GIL, or keeps a free-threaded interpreter from pausing."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if resource.kind in ("gil", "stop-world"):
        yield from _holders(resource, process)
    elif resource.kind == "world-stopped":
        for actor in (each for each in process.relevant if each.kind == "stop-world"):
            reason = f"it is in {actor.name_at(actor.stack.call.last)}"
            yield Clue(resource, actor, Strength.HOLDS, reason, actor.stack.call.last, Basis.SHOWN)
    elif resource.kind == "gil-handoff" and any(each.kind == "gil" for each in process.relevant):
        yield unseen(resource, "another thread is about to take the GIL", Basis.SHOWN)
    elif TRAITS[resource.kind].signalled and resource.first.stack.left_interpreter:
        yield from _kept_from_answering(resource, process)


def _kept_from_answering(resource: Resource, process: IndexedProcess) -> Clues:
    """If the waiter has the GIL, a native thread that calls into Python is its likeliest helper."""
    for actor in (each for each in process.weighed if each.kind == "gil" and each.stack.own):
        reading, began_natively = actor.thread.reading, actor.stack.own[-1] in actor.stack.native
        if reading and reading.owner == resource.first.thread.tid and began_natively:
            reason = "it is a native thread in the middle of a call into Python"
            yield Clue(resource, actor, Strength.PAST_THE_CALL, reason)


def _holders(resource: Resource, process: IndexedProcess) -> Clues:
    if marked := next((actor for actor in process.relevant if actor.thread.gil == "holds"), None):
        reason = "the tool marks it as the holder"
        yield Clue(resource, marked, Strength.HOLDS, reason, _caller(marked), Basis.READ)
    others = [a for a in process.weighed if a.kind not in (resource.kind, "world-stopped")]
    for actor in others:
        if _runs_python(actor):
            reason = "it is running Python code"
            yield Clue(resource, actor, Strength.HOLDS, reason, _caller(actor), Basis.SHOWN)
        elif not actor.stack.in_idle_pool and (found := _support(actor, resource)):
            yield Clue(resource, actor, *found, _caller(actor))
    for waiter in process.weighed if resource.kind == "gil" else ():
        came_from_python = waiter.kind == "gil" and waiter.stack.left_interpreter
        if came_from_python and not process.is_one_of_several(waiter):
            strength = Strength.SELF if others or resource.waiters[1:] else Strength.RELATED
            reason = f"it came from Python into {waiter.place}"
            yield Clue(resource, waiter, strength, reason, _caller(waiter))


def _runs_python(actor: Actor) -> bool:
    in_interpreter = actor.stack.interpreted and not actor.stack.left_interpreter
    return in_interpreter and actor.kind in ("running", "gil-handoff")


def _support(actor: Actor, resource: Resource) -> tuple[Strength, str] | None:
    stack = actor.stack
    if stack.left_interpreter:
        # Code that sleeps or does I/O has usually released the GIL first.
        rests = actor.can_go_on and actor.kind != "running"
        reason = f"it went from Python into {actor.place}, and no frame shows that it let go"
        return Strength.NEARBY if rests else Strength.RELATED, reason
    if stack.interpreted and actor.kind == "unknown":
        return Strength.BUSY, f"{actor.place} is in a call that the dump does not show"
    if resource.kind != "gil":
        return None
    # A capture can fall between a thread's letting go and a waiter's waking.
    if actor.kind == "sleep" and (stack.interpreted or stack.start == resource.first.stack.start):
        return Strength.PAUSED, f"it sleeps in {actor.place}, and may just have released it"
    return None


def _caller(actor: Actor) -> int | None:
    python = (index for index in actor.stack.own if actor.frames[index].python)
    return next(python, actor.stack.interpreter_frame)
