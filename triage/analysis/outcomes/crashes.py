"""Signs that a thread died, and of what."""

from collections import Counter
from typing import NamedTuple

from triage.analysis.actors import Actor
from triage.analysis.grading import Basis
from triage.parse.frames.values import arguments, has_unreadable_arguments

_FAULTS = (
    "SIGSEGV",
    "SIGBUS",
    "SIGILL",
    "SIGFPE",
    "SIGSYS",
    "EXC_BAD",
    "EXC_ARITHMETIC",
    "EXCEPTION_",
)
_ABORTS = ("SIGABRT", "EXC_CRASH")
_FAULT_NUMBERS = {4: "SIGILL", 7: "SIGBUS", 8: "SIGFPE", 11: "SIGSEGV"}
_MOST_SIGNALS = 64
_NULL_PAGE = 4096
_RUNAWAY_DEPTH = 1000


class Crash(NamedTuple):
    cause: str
    basis: Basis
    frame: int  # where it happened, beneath any handler
    reentered_static: int | None = None  # the function whose static's guard made the runtime abort


def crash_of(actor: Actor) -> Crash | None:
    stack, signal = actor.stack, actor.thread.signal or ""
    handler = stack.signal_frame
    frame = 0 if handler is None else min(handler + 1, len(actor.frames) - 1)
    if signal.startswith(_FAULTS) or signal.endswith("Sanitizer)"):
        return Crash(signal, Basis.READ, frame)
    if (abort := stack.find("abort")) is not None:
        basis = Basis.READ if signal else Basis.SHOWN
        return Crash("an abort", basis, abort, _reentered_static(actor, abort))
    # SIGABRT on a thread that was asleep came from outside, to get a core of a hang.
    if signal.startswith(_ABORTS) and actor.kind == "running":
        return Crash(signal, Basis.SHOWN, frame)
    if handler is not None:
        return _in_handler(actor, handler, frame)
    # What follows is how a debugger shows a thread that it stopped at the fault.
    return _at_fault(actor) if actor.frames and not actor.thread.reading else None


def _reentered_static(actor: Actor, abort: int) -> int | None:
    stack, frames = actor.stack, actor.frames
    site, *callers = [index for index in stack.own if index > abort] or [0]
    if any(meaning.waits == "guard" for meaning in stack.meanings[abort:site]):
        return site
    # libstdc++ throws from a cold part of the guard, which has no symbol of its own.
    repeats = any(frames[index].function == frames[site].function for index in callers[1:])
    if repeats and frames[site - 1].function is None and stack.meanings[site - 1].runtime:
        return site
    return None


def _in_handler(actor: Actor, handler: int, interrupted: int) -> Crash | None:
    """Handlers also recover from faults, so only a known crash reporter shows a crash."""
    stack = actor.stack
    # The kernel passes the signal's number as the handler's first argument.
    first = next(iter(arguments(actor.thread, max(handler - 1, 0)).values()), None)
    number = first.number if first and 0 < first.number <= _MOST_SIGNALS else None
    if (number and number not in _FAULT_NUMBERS) or stack.meanings[interrupted].sleeps:
        return None
    cause = _FAULT_NUMBERS[number] if number else "a fatal signal"
    if stack.find("crash-handler", end=handler) is not None:
        return Crash(cause, Basis.SHOWN, interrupted)
    if number or stack.find("named-crash-handler", end=handler) is not None:
        return Crash(cause, Basis.GUESSED, interrupted)
    return None


def _at_fault(actor: Actor) -> Crash | None:
    top = arguments(actor.thread, 0) if actor.frames[0].arguments else {}
    if "mutex" in top and top["mutex"].number < _NULL_PAGE and actor.stack.call.passing:
        return Crash("a null pointer to a mutex", Basis.SHOWN, 0)
    if actor.kind not in ("running", "unknown"):
        return None
    if "this" in top and top["this"].number < _NULL_PAGE:
        return Crash("a null `this`", Basis.GUESSED, 0)
    if len(actor.frames) < _RUNAWAY_DEPTH and not has_unreadable_arguments(actor.frames[0]):
        return None
    functions = [frame.function for frame in actor.frames]
    function, depth = Counter(functions).most_common(1)[0]
    if function and depth > 2:
        return Crash("a stack overflow", Basis.GUESSED, functions.index(function))
    return None
