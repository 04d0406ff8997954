"""Which thread died, and of what."""

import re
from typing import NamedTuple

from triage.analysis.graph import Actor
from triage.model import Confidence

_FAULTS = ("SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGSYS", "EXC_BAD", "EXC_ARITHMETIC")
_ABORTS = ("SIGABRT", "EXC_CRASH")
_SIGNAL_ARGUMENT = re.compile(r"\b(?:s|sig\w*)=(?:\w+@entry=)?(4|7|8|11)\b")
_SIGNAL_NAMES = {"4": "SIGILL", "7": "SIGBUS", "8": "SIGFPE", "11": "SIGSEGV"}
_NULL_LOCK = re.compile(r"\bmutex=(?:mutex@entry=)?0x0*[0-9a-f]{1,3}\b")


class Crash(NamedTuple):
    cause: str
    confidence: Confidence
    frame: int  # where it happened, beneath any handler


def crash_of(actor: Actor) -> Crash | None:
    shape, signal = actor.shape, actor.thread.signal or ""
    handler = shape.signal_frame
    frame = 0 if handler is None else min(handler + 1, len(actor.frames) - 1)
    if signal.startswith(_FAULTS):
        return Crash(signal, "proven", frame)
    if (abort := shape.find("abort")) is not None:
        return Crash("an abort", "proven" if signal else "likely", abort)
    # SIGABRT on a thread that was asleep came from outside, to get a core of a hang.
    if signal.startswith(_ABORTS) and shape.wait.kind == "running":
        return Crash(signal, "likely", frame)
    if handler is not None:
        if handler and (number := _SIGNAL_ARGUMENT.search(actor.arguments(handler - 1))):
            return Crash(_SIGNAL_NAMES[number[1]], "likely", frame)
        if (
            shape.find("crash-handler", end=handler) is not None
            and not shape.meanings[frame].sleeps
        ):
            return Crash("a fatal signal", "likely", frame)
    elif actor.frames and _NULL_LOCK.search(actor.frames[0].arguments or ""):
        return Crash("a null pointer to a mutex", "likely", 0)
    return None
