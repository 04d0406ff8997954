"""Signs that a thread died, and of what."""

from collections import Counter
from typing import Literal, NamedTuple

from triage.analysis.actors import Actor
from triage.parse.frames.values import arguments, has_unreadable_arguments

_FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGSYS", "EXC_BAD", "EXC_ARITHMETIC")
_ABORTS = ("SIGABRT", "EXC_CRASH")
_FATAL_NUMBERS = {4: "SIGILL", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV"}
_NULL_PAGE = 4096
_RUNAWAY_DEPTH = 1000


class Crash(NamedTuple):
    cause: str
    sign: Literal["signal", "frames", "hint"]  # the tool said so; frames show it; they suggest it
    frame: int  # where it happened, beneath any handler


def crash_of(actor: Actor) -> Crash | None:
    stack, signal = actor.stack, actor.thread.signal or ""
    handler = stack.signal_frame
    frame = 0 if handler is None else min(handler + 1, len(actor.frames) - 1)
    if signal.startswith(_FAULTS) or signal.endswith("Sanitizer)"):
        return Crash(signal, "signal", frame)
    if (abort := stack.find("abort")) is not None:
        return Crash("an abort", "signal" if signal else "frames", abort)
    # SIGABRT on a thread that was asleep came from outside, to get a core of a hang.
    if signal.startswith(_ABORTS) and actor.kind == "running":
        return Crash(signal, "frames", frame)
    if handler is not None:
        return _in_handler(actor, handler, frame)
    # What follows is how a debugger shows a thread that it stopped at the fault.
    return _at_fault(actor) if actor.frames and not actor.thread.reading else None


def _in_handler(actor: Actor, handler: int, frame: int) -> Crash | None:
    # The kernel passes the signal's number as the handler's first argument.
    name, value = next(iter(arguments(actor.thread, max(handler - 1, 0)).items()), ("", None))
    if value and name.startswith("sig"):
        fatal = _FATAL_NUMBERS.get(value.number)
        return Crash(fatal, "frames", frame) if fatal else None
    if actor.stack.meanings[frame].sleeps:
        return None
    known = actor.stack.find("crash-handler", end=handler) is not None
    named = actor.stack.find("named-crash-handler", end=handler) is not None
    return Crash("a fatal signal", "frames" if known else "hint", frame) if known or named else None


def _at_fault(actor: Actor) -> Crash | None:
    top = arguments(actor.thread, 0) if actor.frames[0].arguments else {}
    if "mutex" in top and top["mutex"].number < _NULL_PAGE and actor.stack.call.passing:
        return Crash("a null pointer to a mutex", "frames", 0)
    if actor.kind not in ("running", "unknown"):
        return None
    if (throw := actor.stack.find("throw", end=actor.stack.site)) is not None:
        return Crash("an exception", "hint", throw)
    if "this" in top and top["this"].number < _NULL_PAGE:
        return Crash("a null `this`", "hint", 0)
    names = [frame.function for frame in actor.frames]
    name, depth = next(iter(Counter(filter(None, names)).most_common(1)), (None, 0))
    if depth >= _RUNAWAY_DEPTH or (depth > 2 and has_unreadable_arguments(actor.frames[0])):
        return Crash("a stack overflow", "hint", names.index(name))
    return None
