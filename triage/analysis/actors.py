"""Threads -> actors: what each is doing, from its stack and from what was read of it."""

from collections.abc import Sequence
from enum import IntEnum, auto
from itertools import chain
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from triage.analysis import object_waits
from triage.analysis.stack import Stack
from triage.catalogue import Catalogue
from triage.model.diagnosis import ThreadRef
from triage.model.kinds import LOCKS, TRAITS, Kind
from triage.model.snapshot import Awaited, Frame, Process, Reading, Thread, calls_of
from triage.names import short_function
from triage.parse.frames.values import argument

_IDENTITY = attrgetter("function", "module", "file", "line", "signal", "guessed", "source")
_IN_PAGE = 0xFFF  # the part of an address that is the same in every process
_A_ROUND = 1.0  # seconds
_WRITES = ("pipe-write", "socket-write")
_POLLING = ("collective", "stop-world")


class Motion(IntEnum):
    MOVED = auto()
    STILL = auto()  # it did not run between two readings
    RESTLESS = auto()  # it woke, and went back to the same wait
    GLIMPSED = auto()  # one look, which cannot tell a hang from a passing moment


class Actor(Struct, frozen=True, eq=False, gc=False):
    ref: ThreadRef
    thread: Thread
    frames: Sequence[Frame]  # may have a like thread's arguments; `arguments` gives its own
    stack: Stack
    kind: Kind
    timed: bool
    motion: Motion
    idle: bool
    can_go_on: bool  # it needs no other actor in order to go on
    main: bool
    parked: bool = False  # it is meant to wait until Ctrl-C, or until it is cancelled

    @property
    def awaited(self) -> Awaited | None:
        return None if self.kind in ("loop", "gil", "running") else self.thread.awaits

    @property
    def is_followed(self) -> bool:
        """It runs nothing but Python, and its `uses` say all that this could signal."""
        return self.thread.followed and not self.stack.native

    @property
    def sleeps(self) -> bool:
        return self.kind == "sleep" or (self.timed and TRAITS[self.kind].signalled)

    @property
    def since(self) -> float | None:
        return self.thread.reading.since if self.thread.reading else None

    @property
    def busy(self) -> bool:
        return self.kind == "running" and self.thread.is_busy

    @property
    def place(self) -> str:
        return self.name_at(self.stack.place)

    @property
    def supervises(self) -> bool:
        """It waits for other threads to end, in the function that it began in."""
        # Guessed frames may be left over from earlier calls, so they say nothing of depth.
        at_top = self.stack.at_top or (self.main and any(frame.guessed for frame in self.frames))
        return at_top and (self.kind in ("join", "task") or (self.kind == "unknown" and self.main))

    def stays_in_loop(self, waiter: "Actor") -> bool:
        """One long sleep will end. A sleeper that has woken since the wait began is in a loop."""
        has_woken = self.since is not None and self.since + _A_ROUND < (waiter.since or 0)
        return has_woken or not self.sleeps

    def name_at(self, index: int | None) -> str:
        return "an unknown function" if index is None else short_function(self.frames[index])


class Stacks:
    """Reads each distinct stack of a snapshot once."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._known: dict[object, Stack] = {}

    def of(
        self,
        frames: Sequence[Frame],
        asleep: bool = False,
        trimmed: bool = False,
        of_task: bool = False,
    ) -> Stack:
        offsets = [(frame.address or 0) & _IN_PAGE for frame in frames]
        key = asleep, trimmed, of_task, *chain(*map(_IDENTITY, frames)), *offsets
        if (stack := self._known.get(key)) is None:
            stack = self._known[key] = Stack(frames, self.catalogue, asleep, trimmed, of_task)
        return stack


def actors_of(process: Process, index: int, stacks: Stacks) -> tuple[Actor, ...]:
    actors = []
    by_frames: dict[int, Actor] = {}
    for count, thread in enumerate(process.threads):
        frames, ref = calls_of(thread.frames), ThreadRef(index, count)
        labelled = thread.reading or thread.earlier or thread.gil or thread.activity
        plain = frames and not (labelled or thread.top_missing)
        if plain and (like := by_frames.get(id(frames))):
            main = _is_main(process, thread, like.stack)
            state = like.stack, like.kind, like.timed, like.motion, like.idle, like.can_go_on
            actors.append(Actor(ref, thread, frames, *state, main))
        else:
            actors.append(_actor(process, ref, frames, stacks))
            if plain:
                by_frames[id(frames)] = actors[-1]
    if not (process.threads and process.threads[-1].task):
        return tuple(actors)
    blocked = {a.thread.tid for a in actors if not (a.can_go_on or a.thread.task)}
    return tuple(
        _behind_loop(a) if a.thread.task and a.thread.task.loop in blocked else a for a in actors
    )


def _behind_loop(task: Actor) -> Actor:
    """Whatever else it waits for, it cannot run while its loop's thread is blocked."""
    return replace(task, kind="loop", timed=False, motion=Motion.STILL, can_go_on=False)


def _actor(process: Process, ref: ThreadRef, frames: Sequence[Frame], stacks: Stacks) -> Actor:
    thread = process.threads[ref.thread]
    reading = thread.reading
    asleep = bool(reading.kind) if reading else thread.activity == "asleep"
    stack = stacks.of(frames, asleep, thread.top_missing, thread.task is not None)
    kind, timed, motion = _as_read(thread, reading, stack) if reading else _as_dumped(thread, stack)
    if process.stopped and motion is Motion.STILL:
        motion = Motion.GLIMPSED
    has_settled = reading and reading.has_settled
    if thread.earlier and not has_settled and _has_moved(thread, stack, stacks):
        motion = Motion.MOVED
    idle, parked = _is_idle(stack, kind), False
    if awaited := thread.awaits:
        kind, timed = object_waits.kind_of(awaited, thread, stack), awaited.timed
        parked = object_waits.is_parked(awaited, stack, stacks.catalogue)
        idle = parked or object_waits.is_idle(awaited, kind, thread, stack)
        if kind == "file-lock":  # it wakes to try again
            motion = Motion.GLIMPSED if not timed else Motion.STILL
        if timed and not idle and motion is Motion.STILL and object_waits.is_patient(awaited):
            timed, motion = False, Motion.RESTLESS
    elif _calls_own_loop(process, thread):
        kind, idle = "loop", False
    can_go_on = timed or motion is Motion.MOVED or TRAITS[kind].ends_alone
    state = stack, kind, timed, motion, idle, can_go_on
    return Actor(ref, thread, frames, *state, _is_main(process, thread, stack), parked)


def _calls_own_loop(process: Process, thread: Thread) -> bool:
    """It is blocked on a socket whose other end only its own event loop watches."""
    reading = thread.reading
    if reading is None or reading.peers != (process.pid,):
        return False
    return any(use.role == "serves" and use.key == reading.far_end for use in thread.uses)


def _as_dumped(thread: Thread, stack: Stack) -> tuple[Kind, bool, Motion]:
    kind, timed = stack.call.kind, stack.call.timed
    python_on_top = not stack.frames or stack.frames[0].python
    native_conditions = (index for index in stack.conditions if stack.frames[index].module)
    timed_callers = (index + 1 for index in native_conditions if stack.meanings[index].timed)
    if thread.gil == "waits":
        kind, timed = "gil", False
    elif kind == "unknown" and python_on_top:
        kind = "running" if thread.activity == "running" or thread.gil == "holds" else kind
    elif thread.activity and (caller := next(timed_callers, 0)) in range(1, len(stack.frames)):
        # py-spy leaves out the frames of taking the GIL, which is a timed wait on a condition.
        by_python = stack.frames[caller].python or stack.is_a(caller, "interpreter")
        kind, timed = "gil" if by_python else "unknown", False
    elif kind not in ("gil", *_POLLING):
        deadlines = (argument(thread, i, "abstime") for i in range(stack.call.last + 1))
        timed = timed or any(deadline and deadline.number for deadline in deadlines)
    return kind, timed, Motion.GLIMPSED


def _as_read(thread: Thread, reading: Reading, stack: Stack) -> tuple[Kind, bool, Motion]:
    call = stack.call
    if thread.task:
        return (
            reading.kind or "running",
            reading.timed,
            Motion.STILL if reading.steady else Motion.MOVED,
        )
    if call.kind in _POLLING and not reading.steady and (reading.timed or reading.kind != "futex"):
        # It spins or polls, so it is only getting somewhere if the stack beneath the wait changes.
        moved = thread.frozen_frames < len(stack.frames) - call.last
        return call.kind, False, Motion.MOVED if moved else Motion.STILL
    # Whatever a library does to wait, in a statement that takes a lock it waits for that lock.
    asks = any(use.state == "taking" and use.frame == stack.site for use in thread.locks)
    if call.polls and call.kind == "file-lock" and reading.kind == "sleep":
        return call.kind, False, Motion.RESTLESS  # such a loop gives up in the end
    if call.polls and (reading.kind in (None, "sleep") or (reading.timed and stack.has("request"))):
        return "mutex" if asks and call.kind == "spin" else call.kind, False, Motion.GLIMPSED
    kind = _kind(reading, call.kind)
    kind = "mutex" if asks and kind == "futex" else kind
    if reading.restless:
        return kind, False, Motion.RESTLESS
    timed = reading.timed and kind not in ("gil", "parked", "file-lock", *_POLLING)
    return kind, timed, Motion.STILL if reading.steady else Motion.MOVED


def _kind(reading: Reading, seen: Kind) -> Kind:
    """The system call says whether it waits. Where memory names no owner, frames say for what."""
    read = reading.kind
    if read is None:
        return "running"
    if reading.owner is not None or read in ("gil", "file-lock") or TRAITS[read].across:
        return read
    if read == "sleep" and reading.timed and seen == "io":  # `select` with no descriptors
        return read
    if read in ("sleep", "io"):
        is_call = TRAITS[seen].ends_alone and seen != "running"
        if is_call or seen in ("parked", "worker", "file-lock", "stop-world"):
            return seen
        return "receive" if reading.endpoint else read
    says_less = seen in ("running", "unknown", "futex", "sleep", "io", "receive", "send", "disk")
    return read if says_less else seen


def _has_moved(thread: Thread, stack: Stack, stacks: Stacks) -> bool:
    before = stacks.of(thread.earlier)
    callers = [
        [(frames[i].function, frames[i].address, frames[i].line) for i in each.work]
        for frames, each in ((thread.earlier, before), (thread.frames, stack))
    ]
    return callers[0] != callers[1] or (not thread.reading and before.call.kind != stack.call.kind)


def _is_idle(stack: Stack, kind: Kind) -> bool:
    if kind == "python-lock":  # programs also use these as signals, but not through `with`
        awaits_signal = stack.statement.action == "acquire" and stack.at_top
        return stack.in_idle_pool or awaits_signal or (stack.has("fetch") and stack.in_serving_loop)
    if stack.in_idle_pool:
        return kind not in LOCKS and kind not in ("gil", "device", "collective", *_WRITES)
    if kind in ("io", "join"):
        return stack.at_top if kind == "join" else stack.task is None or not stack.has("task")
    sleeps_in_task = kind == "sleep" and stack.has("task")
    shows_caller = bool(stack.own) or stack.rooted
    return TRAITS[kind].serves and stack.in_serving_loop and shows_caller and not sleeps_in_task


def _is_main(process: Process, thread: Thread, stack: Stack) -> bool:
    if thread.task:
        return False
    if process.pid is not None and thread.tid is not None and "macos" not in process.tools:
        return process.pid == thread.tid
    return "main-root" in stack.roles or thread.name == "MainThread"
