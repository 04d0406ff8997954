"""Threads -> actors: what each is doing, from its frames and from what was read of it."""

import re
from collections.abc import Sequence
from operator import attrgetter

from triage.analysis.graph import Actor
from triage.analysis.shape import Kind, Shape
from triage.catalogue import Catalogue
from triage.model import Frame, Process, ThreadRef

_IDENTITY = attrgetter("function", "module", "file", "line", "signal", "guessed", "source")
_ADDRESS = attrgetter("address")
_DEADLINE = re.compile(r"\babstime=(?:abstime@entry=)?0x0*[1-9a-f]")
_SHARED = re.compile(r"\bprivate=(?:private@entry=)?128\b")
_POLLING = ("collective", "stop-world")


class Shapes:
    """One `Shape` for each distinct stack in a snapshot."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._known: dict[object, Shape] = {}

    def of(self, frames: Sequence[Frame], asleep: bool) -> Shape:
        key = asleep, *map(_IDENTITY, frames)
        if (shape := self._known.get(key)) is None:
            shape = self._known[key] = Shape(frames, self._catalogue, asleep)
        return shape


def actors_of(process: Process, index: int, shapes: Shapes) -> list[Actor]:
    actors = []
    first_with: dict[object, Actor] = {}
    kins: dict[object, list[Actor]] = {}
    for count, thread in enumerate(process.threads):
        frames, ref = thread.frames, ThreadRef(index, count)
        frames = getattr(frames, "like", frames)  # of RepeatedFrames
        plain = not (
            thread.reading or thread.earlier or thread.gil or thread.activity or thread.signal
        )
        if plain and (like := first_with.get(id(frames))):
            actor = Actor(
                ref, thread, frames, like.shape, like.kind, like.timed, like.moving, like.kin
            )
        else:
            asleep = thread.top_missing or bool(thread.reading and thread.reading.kind)
            shape = shapes.of(frames, asleep)
            actor = Actor(ref, thread, frames, shape, shape.wait.kind, shape.wait.timed)
            if thread.reading:
                _apply_reading(actor)
            else:
                _apply_labels(actor, shapes)
            state = actor.kind, actor.timed, actor.moving, thread.gil, thread.signal
            key = shape, state, *map(_ADDRESS, frames)
            actor.kin = kins.setdefault(key, actor.kin)
            if plain and frames:
                first_with[id(frames)] = actor
        actor.kin.append(actor)
        actors.append(actor)
    _recognise_futex_calls(actors)
    return actors


def _apply_labels(actor: Actor, shapes: Shapes) -> None:
    thread, wait = actor.thread, actor.shape.wait
    if thread.gil == "waits":
        actor.kind, actor.timed = "gil", False
    elif actor.kind == "unknown" and (thread.activity == "running" or thread.gil == "holds"):
        python_on_top = not actor.frames or actor.frames[0].python
        actor.kind = "running" if python_on_top else actor.kind
    elif thread.activity and (caller := _timed_condition_caller(actor.shape)) is not None:
        # py-spy leaves out the frames of taking the GIL, which is such a wait.
        by_python = (
            actor.frames[caller].python or "interpreter" in actor.shape.meanings[caller].roles
        )
        actor.kind, actor.timed = "gil" if by_python else "unknown", False
    elif actor.kind not in ("gil", *_POLLING):
        arguments = " ".join(frame.arguments or "" for frame in actor.frames[: wait.last + 1])
        actor.timed = actor.timed or _DEADLINE.search(arguments) is not None
        # A lock in shared memory may be held by another process.
        shareable = actor.kind in ("mutex", "read-lock", "write-lock", "semaphore", "condition")
        actor.moving = shareable and _SHARED.search(arguments) is not None
    if thread.earlier:
        before = shapes.of(thread.earlier, False)
        moved = _callers(before, thread.earlier) != _callers(actor.shape, actor.frames)
        actor.moving = actor.moving or moved or before.wait.kind != wait.kind


def _timed_condition_caller(shape: Shape) -> int | None:
    for index, meaning in enumerate(
        shape.meanings[: min(shape.wait.last + 1, len(shape.frames) - 1)]
    ):
        if meaning.waits == "condition" and meaning.timed and shape.frames[index].module:
            return index + 1
    return None


def _callers(shape: Shape, frames: Sequence[Frame]) -> list[object]:
    return [(frames[i].function, frames[i].address, frames[i].line) for i in shape.own]


def _apply_reading(actor: Actor) -> None:
    reading, seen = actor.thread.reading, actor.kind
    assert reading is not None
    if seen in _POLLING and not reading.steady and (reading.timed or reading.kind != "futex"):
        # It spins or polls, so it is only getting somewhere if the stack beneath the wait changes.
        beneath = len(actor.frames) - actor.shape.wait.last
        actor.moving = actor.thread.frozen_frames < beneath
        return
    actor.kind = _kind(reading.kind, seen, certain=reading.owner is not None)
    actor.timed = reading.timed and actor.kind not in ("gil", "parked", *_POLLING)
    actor.moving = not (reading.steady or reading.restless) or reading.external


def _kind(read: Kind | None, seen: Kind, certain: bool) -> Kind:
    """The call says whether it waits. Where memory names no owner, frames say better for what."""
    if read is None:
        return "running"
    if certain or read in ("gil", "child", "pipe-read", "pipe-write"):
        return read
    if read in ("sleep", "io"):
        return seen if seen in ("parked", "worker", "device", *_POLLING) else read
    return read if seen in ("running", "unknown", "futex", "sleep", "io") else seen


def _recognise_futex_calls(actors: list[Actor]) -> None:
    """An unnamed libc function is a wait if another thread waits at the very same address."""
    unknown = [a for a in actors if a.kind == "unknown" and a.frames and a.frames[0].address]
    if unknown:
        sleeping = {
            actor.frames[0].address
            for actor in actors
            if actor.frames and not actor.active and not actor.frames[0].function
        }
        for actor in unknown:
            if actor.frames[0].address in sleeping and not actor.thread.reading:
                actor.kind = "futex"
