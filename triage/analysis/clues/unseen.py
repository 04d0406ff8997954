"""Releasers that no stack shows: missing threads, signal handlers, other processes."""

from collections.abc import Iterator

from triage.analysis.actors import Motion
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.clues.scene import Scene
from triage.analysis.waits import Resource
from triage.kinds import TRAITS


def clues(resource: Resource, scene: Scene) -> Clues:
    for reason in _reasons(resource, scene):
        yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
    waiter, traits = resource.first, TRAITS[resource.kind]
    anyone_can = traits.signalled or traits.by_handler or waiter.stack.call.by_name
    if anyone_can and waiter.motion is Motion.GLIMPSED:
        reason = "one look cannot show that it has not just been woken"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="woken")


def _reasons(resource: Resource, scene: Scene) -> Iterator[str]:
    process, waiter, traits = scene.process, resource.first, TRAITS[resource.kind]
    if traits.across:
        return
    if not process.complete:
        yield "this dump may not show every thread"
    elif len(scene.rivals) < len(scene.unlike):
        yield "there are too many threads to weigh them all"
    if resource.kind == "unknown":
        yield "the dump does not show what the call waits for"
    if resource.shared:
        yield "another process may share it"
    # Python's handlers run as ordinary code, so they can also set an event.
    in_python = waiter.stack.interpreted and not waiter.stack.left_interpreter
    by_python = in_python and traits.serves and traits.signalled
    beneath = TRAITS[waiter.stack.plain_call.kind] if waiter.stack.call.by_name else traits
    if process.handlers and (beneath.by_handler or by_python):
        yield f"the process handles {process.handlers[0]}"
    parks = waiter.stack.python and (resource.kind == "condition" or (traits.lock and waiter.idle))
    if parks and in_python and waiter.main and not waiter.stack.mid_task:
        yield "Python's main thread may be waiting for Ctrl-C"
