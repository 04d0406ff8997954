"""Signs, in one stack, that a thread already holds the lock that it waits for."""

import re

from triage.analysis.crowd import NO_TIE, SAME_CLASS, SAME_LOCK, Tie, identity
from triage.analysis.graph import Actor
from triage.names import scope_of

ACROSS_SIGNAL = SAME_LOCK + 1
_THIS = re.compile(r"\b(?:this|self)=(?:\w+@entry=)?(0x[0-9a-f]+)")


def reentry_sign(actor: Actor, reentrant: bool) -> Tie:
    shape = actor.shape
    # A condition wait that retakes its mutex has given that very mutex up.
    if reentrant or shape.find("retakes", end=shape.wait.last + 1) is not None:
        return Tie(NO_TIE - 1, actor, None, "")
    return (
        _interrupted_libc(actor)
        or _function_repeats(actor)
        or _callback_under_same_class(actor)
        or Tie(NO_TIE, actor, None, "no other thread is in a position to hold it")
    )


def caller_of_destructors(actor: Actor) -> int | None:
    """The function beneath the chain of destructors, if any, that led to the wait."""
    native = actor.shape.native[:16]
    destructors = [index for index in native if "::~" in (actor.frames[index].function or "")]
    return next((index for index in native if destructors and index > destructors[-1]), None)


def _interrupted_libc(actor: Actor) -> Tie | None:
    """libc took the lock for a handler, and the signal came while the thread was in libc."""
    shape, signal = actor.shape, actor.shape.signal_frame
    if signal is None or signal + 1 >= len(actor.frames):
        return None
    reading = actor.thread.reading
    in_libc = [index for index in range(signal) if "libc" in shape.meanings[index].roles]
    public = any("mutex" in (actor.frames[index].function or "") for index in in_libc)
    if public or len(in_libc) < 2 or (reading and reading.owner):
        return None
    beneath = shape.meanings[signal + 1]
    if "libc" not in beneath.roles or (beneath.waits and beneath.waits != "io"):
        return None
    frame = next((index for index in shape.own if index > signal), signal + 1)
    reason = "the handler waits inside libc, and the signal interrupted libc"
    return Tie(SAME_LOCK, actor, frame, reason)


def _function_repeats(actor: Actor) -> Tie | None:
    shape, frames = actor.shape, actor.frames
    # The interpreter's own locks are taken by its own functions.
    site = shape.wait.last + 1 if shape.interpreter_frame == shape.wait.last + 1 else shape.site
    if actor.kind == "python-lock":
        site = shape.site
    if site is None or site >= len(frames) or not identity(frames[site]):
        return None
    for index in range(site + 1, len(frames)):
        outer = frames[index]
        if identity(outer) != identity(frames[site]) or outer.guessed:
            continue
        if shape.signal_frame is not None and site < shape.signal_frame < index:
            reason = f"{actor.name_at(site)} is on both sides of the signal frame"
            return Tie(ACROSS_SIGNAL, actor, index, reason)
        same_call = (outer.address, outer.line) == (frames[site].address, frames[site].line)
        # Plain recursion proves nothing: each level may lock another object.
        if not (same_call or index == site + 1 or _on_other_objects(actor, site, index)):
            reason = f"{actor.name_at(site)} is further out in the same stack, past that call"
            return Tie(SAME_LOCK, actor, index, reason)
    return None


def _callback_under_same_class(actor: Actor) -> Tie | None:
    shape, frames = actor.shape, actor.frames
    if shape.site is None or (callback := shape.find("callback", start=shape.site)) is None:
        return None
    scope = _scope(actor, shape.site)
    same = [i for i in shape.own if i > callback and scope and _scope(actor, i) == scope]
    # A destructor of the class is part of the chain; the method that began it took the lock.
    outer = next((i for i in same if "callback" not in shape.meanings[i].roles), None)
    if outer is None or frames[outer].guessed or _on_other_objects(actor, shape.site, outer):
        return None
    reason = f"{actor.name_at(callback)} runs beneath {actor.name_at(outer)}, of the same class"
    return Tie(SAME_CLASS, actor, outer, reason)


def _scope(actor: Actor, index: int) -> str | None:
    frame = actor.frames[index]
    return frame.file if frame.python else scope_of(frame.function or "") or frame.file


def _on_other_objects(actor: Actor, inner: int, outer: int) -> bool:
    first, second = (_THIS.search(actor.arguments(index)) for index in (inner, outer))
    return bool(first and second and int(first[1], 16) != int(second[1], 16))
