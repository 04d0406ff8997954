"""What kind of wait a thread is in, whether that has a timeout, and whether the thread moves."""

from enum import Enum, auto
from typing import NamedTuple

from triage.analysis.stack import Stack
from triage.model.kinds import TRAITS, Kind
from triage.model.snapshot import Reading, Task, Thread
from triage.parse.frames.values import argument

_SPINNING = ("collective", "stop-world")  # these poll, so the kernel sees their threads run


class Motion(Enum):
    MOVED = auto()  # it ran between two readings
    STILL = auto()  # it did not
    RETRYING = auto()  # it wakes, and goes back to the same wait
    SEEN_ONCE = auto()  # one reading cannot tell a hang from a passing moment


class Activity(NamedTuple):
    kind: Kind
    timed: bool
    motion: Motion


def activity_of(thread: Thread, stack: Stack) -> Activity:
    return _as_read(thread, thread.reading, stack) if thread.reading else _as_dumped(thread, stack)


def _as_dumped(thread: Thread, stack: Stack) -> Activity:
    kind, timed = stack.call.kind, stack.call.timed
    python_on_top = not stack.frames or stack.frames[0].python
    if thread.acquisition:  # that call returned long ago
        kind = "running"
    elif thread.task and kind == "unknown" and thread.activity == "asleep":
        kind = _kind_of_suspended(thread.task, stack)
    elif thread.gil == "waits":
        kind, timed = "gil", False
    elif kind == "unknown" and python_on_top:
        matches = thread.is_overdue and stack.find("regex", end=1) is not None
        kind = "running" if matches or thread.activity == "running" or thread.gil else kind
    elif thread.activity and (caller := _caller_of_timed_condition(stack)):
        # py-spy leaves out the frames of taking the GIL, which is a timed wait on a condition.
        by_python = stack.frames[caller].python or stack.is_a(caller, "interpreter")
        kind, timed = "gil" if by_python else "unknown", False
    elif kind not in ("gil", *_SPINNING):
        deadlines = (argument(thread, index, "abstime") for index in range(stack.call.last + 1))
        timed = timed or any(deadline and deadline.number for deadline in deadlines)
    return Activity(kind, timed, Motion.SEEN_ONCE)


def _kind_of_suspended(task: Task, stack: Stack) -> Kind:
    """A pasted task shows its line, and the task or the gather that it awaits."""
    if task.awaits_task or task.awaits_gather:
        return "task"
    return "python-wait" if stack.statement.action == "wait" else "unknown"


def _caller_of_timed_condition(stack: Stack) -> int | None:
    for index in stack.conditions:
        if stack.frames[index].module and stack.meanings[index].timed:
            return index + 1 if index + 1 < len(stack.frames) else None
    return None


def _as_read(thread: Thread, reading: Reading, stack: Stack) -> Activity:
    call, motion = stack.call, Motion.STILL if reading.steady else Motion.MOVED
    if thread.task or reading.attempt or thread.hits:
        return Activity(reading.kind or "running", reading.timed, motion)
    if call.kind in _SPINNING and not reading.steady:
        # It is only getting somewhere if the stack beneath the wait changes.
        moved = thread.steady_frames < len(stack.frames) - call.last
        return Activity(call.kind, False, Motion.MOVED if moved else Motion.STILL)
    if call.kind == "device" and reading.busy:  # the driver spins
        return Activity(call.kind, False, motion)
    if call.polls and call.kind == "file-lock" and reading.kind == "sleep":
        return Activity(call.kind, False, Motion.RETRYING)  # such a loop gives up in the end
    if call.polls and (reading.kind in (None, "sleep") or (reading.timed and stack.has("request"))):
        return Activity(call.kind, False, Motion.SEEN_ONCE)
    kind = _kind_as_read(reading, stack)
    if reading.restless or (reading.timed and stack.has("endless") and not call.timed):
        return Activity(kind, False, Motion.RETRYING)
    timed = reading.timed and kind not in ("gil", "parked", "file-lock", *_SPINNING)
    return Activity(kind, timed, motion)


def _kind_as_read(reading: Reading, stack: Stack) -> Kind:
    """The system call says whether it waits. Where memory names no owner, frames say for what."""
    read, shown = reading.kind, stack.call.kind
    if read is None:
        return "running"
    if (
        reading.owner is not None
        or read in ("gil", "file-lock", "fifo-open")
        or TRAITS[read].across
    ):
        return read
    if read == "system-call":
        return read if shown in ("running", "unknown", "futex") else shown
    if read == "sleep" and reading.timed and shown == "io":  # `select` with no descriptors
        return read
    if read == "io" and reading.peers and not reading.endpoint and stack.own:
        return "worker" if shown == "worker" else "pipe-read"  # a poll on pipes alone
    if read in ("sleep", "io"):
        is_that_call = TRAITS[shown].ends_alone and shown != "running"
        if is_that_call or shown in ("parked", "worker", "file-lock", *_SPINNING):
            return shown
        return "receive" if reading.endpoint else read
    says_less = shown in ("running", "unknown", "futex", "sleep", "io", "receive", "send", "disk")
    return read if says_less else shown
