"""Releasers that no stack shows: missing threads, signal handlers, other processes."""

from collections.abc import Iterator

from triage.analysis.actors import Motion
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    waiter, traits = resource.first, TRAITS[resource.kind]
    for reason in () if traits.across else _reasons(resource, scene):
        yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
    anyone_can = traits.signalled or traits.by_handler or waiter.stack.call.by_name
    if anyone_can and waiter.motion is Motion.GLIMPSED:
        reason = "one look cannot show that it has not just been woken"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="woken")


def _has_unweighed(resource: Resource, scene: ProcessIndex) -> bool:
    if len(scene.rivals) == len(scene.distinct):
        return False
    weighed = set(scene.rivals)
    others = (actor for actor in scene.distinct if actor not in weighed)
    return not all(actor.is_followed for actor in others) if resource.awaited else True


def _reasons(resource: Resource, scene: ProcessIndex) -> Iterator[str]:
    process, waiter, traits = scene.process, resource.first, TRAITS[resource.kind]
    if not process.complete:
        yield "this dump may not show every thread"
    elif _has_unweighed(resource, scene):
        yield "there are too many threads to weigh them all"
    yield from (f"{lack} could not be read" for lack in process.unread)
    if resource.kind == "unknown":
        yield "the dump does not show what the call waits for"
    if resource.shared:
        yield "another process may share it"
    plain = waiter.stack.plain_call.kind if waiter.stack.call.by_name else resource.kind
    beneath, main = TRAITS[plain], scene.main
    in_python = waiter.stack.interpreted and not waiter.stack.left_interpreter
    # Python's handlers run as ordinary code. Others do what they must not, to wake a resting main.
    is_meant = (in_python and beneath.serves) or (waiter.main and not waiter.stack.mid_task)
    by_reach = resource.awaited is not None
    if (
        process.handlers
        and not by_reach
        and (beneath.by_handler or (beneath.signalled and is_meant))
    ):
        yield f"the process handles {process.handlers[0]}"
    awaits_end = main is waiter or (main.kind == "join" and waiter.idle)
    parks = waiter.stack.python and (
        (plain == "condition" and not by_reach) or (traits.lock and waiter.idle)
    )
    if parks and in_python and awaits_end and not main.stack.mid_task:
        yield "Python's main thread may be waiting for Ctrl-C"
