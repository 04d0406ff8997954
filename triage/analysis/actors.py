"""Threads and tasks -> actors: what each is doing, from its stack and from what was read of it."""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from triage.analysis.activity import Activity, Motion, activity_of
from triage.analysis.grading import Basis
from triage.analysis.service_standing import standing_in_service
from triage.analysis.stack import Stack
from triage.analysis.standing import Standing, awaits_shutdown, standing_at_object, standing_of
from triage.catalogue import Catalogue
from triage.model.diagnosis import ThreadRef
from triage.model.kinds import SOCKETS, TRAITS, Kind
from triage.model.snapshot import LONG_WAIT, Awaited, Frame, Process, Thread, calls_of
from triage.names import short_function

_IDENTITY = attrgetter("function", "module", "file", "line", "signal", "guessed", "source")
_IN_PAGE = 0xFFF  # the part of an address that is the same in every process
_A_ROUND = 1.0  # seconds; threads that began to wait closer together than this began together
_ENDLESS_TIMEOUT = 60.0  # seconds; to whoever watches it, a wait with a longer timeout hangs


class Actor(Struct, frozen=True, eq=False, gc=False):
    ref: ThreadRef
    thread: Thread
    main: bool
    frames: Sequence[Frame]  # may have a like thread's arguments; `arguments` gives its own
    stack: Stack
    kind: Kind  # of its wait
    timed: bool
    motion: Motion
    idle: bool
    mid_task: bool
    can_go_on: bool  # it runs, or its wait ends with no other actor, as a sleep does
    awaits_shutdown: bool = False
    has_alarm: bool = False  # SIGALRM's handler, or its job's time limit, may interrupt its wait

    @property
    def is_surely_blocked(self) -> bool:
        """Whether the facts leave it no way to run again without another actor's help."""
        is_guessed_poll = self.stack.call.polls and self.stack.call.by_name
        may_time_out = self.kind in SOCKETS  # a socket's own timeout cannot be seen
        is_pasted_task = self.thread.task is not None and self.thread.reading is None
        wakes = self.motion is Motion.RETRYING or self.has_alarm or is_pasted_task
        return not (self.can_go_on or is_guessed_poll or may_time_out or wakes)

    @property
    def wait_basis(self) -> Basis:
        reading, call = self.thread.reading, self.stack.call
        if self.thread.awaits or self.thread.task:
            return Basis.READ if reading or self.thread.awaits else Basis.GUESSED
        if call.by_name and (reading is None or reading.kind != self.kind):
            return Basis.GUESSED
        is_read = not (reading.guessed or call.polls) if reading else self.thread.gil == "waits"
        return Basis.READ if is_read else Basis.SHOWN

    @property
    def awaited(self) -> Awaited | None:
        return None if self.kind in ("loop", "gil", "running") else self.thread.awaits

    @property
    def reach_known(self) -> bool:
        """Whether it runs nothing but Python, and its `uses` say all that this could signal."""
        return self.thread.reach_known and not self.stack.native

    @property
    def sleeps(self) -> bool:
        """Timers are written with a sleep, or with a timed wait for an order to stop."""
        return self.kind == "sleep" or (self.timed and TRAITS[self.kind].signalled)

    @property
    def wakes_to_retry(self) -> bool:
        """Whether it runs now and then without leaving its wait, so that running is no progress."""
        reading = self.thread.reading
        return self.timed or bool(reading and (reading.attempt or reading.busy))

    @property
    def since(self) -> float | None:
        """The seconds for which it has not run."""
        return self.thread.reading.since if self.thread.reading else None

    @property
    def seconds_in_wait(self) -> float:
        """Returns how long it is known to have been in this wait, which a poller stays in."""
        if self.kind == "running" or (self.thread.is_busy and self.motion is Motion.MOVED):
            return 0
        asleep_for = self.since if self.motion is Motion.STILL else None
        return max(asleep_for or 0, self.thread.unmoved_for)

    @property
    def is_held_up(self) -> bool:
        """Whether it has waited for longer than a turn takes: LONG_WAIT, which is 2.5 s."""
        return self.seconds_in_wait >= LONG_WAIT

    @property
    def serves_request(self) -> bool:
        """Whether a client waits for it now. A job may take long, and a stream may rest."""
        request = self.thread.request
        return request is not None and not (request.is_job or request.is_stream or self.idle)

    @property
    def is_parked(self) -> bool:
        """Whether it is a stream or a long poll, for which any later request may bring news."""
        is_private = self.awaited is not None and self.awaited.private
        return self.idle and self.thread.request is not None and not is_private

    @property
    def is_in_hidden_wait(self) -> bool:
        """Whether it sleeps in a call that has no frame, further in than a timer would."""
        is_asleep = self.kind == "unknown" and self.thread.activity == "asleep"
        return is_asleep and self.stack.python and not self.stack.in_serving_loop

    @property
    def computes(self) -> bool:
        return self.kind == "running" and self.thread.is_busy

    @property
    def place(self) -> str:
        return self.name_at(self.stack.place)

    @property
    def is_exiting(self) -> bool:
        """Whether it ends the program, or joins a thread from a destructor."""
        at_exit = self.stack.has("exiting", "finalizing", "before-finalizing")
        return at_exit or (self.stack.in_destructor and self.kind == "join")

    @property
    def supervises(self) -> bool:
        """Whether it waits for other threads to end, in the function that it began in."""
        # Guessed frames may be left over from earlier calls, so they say nothing of depth.
        at_top = self.stack.at_top or (self.main and any(frame.guessed for frame in self.frames))
        return at_top and self.kind in ("join", "task")

    def has_woken_since(self, waiter: "Actor") -> bool:
        """One long sleep will end. A sleeper that has woken since the wait began is in a loop."""
        return self.since is not None and self.since + _A_ROUND < (waiter.since or 0)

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
    by_frames: dict[int, Actor] = {}  # a large dump has thousands of threads with one stack
    for count, thread in enumerate(process.threads):
        frames, ref = calls_of(thread.frames), ThreadRef(index, count)
        has_more = (
            thread.reading or thread.collective or thread.earlier or thread.gil or thread.activity
        )
        if has_more or thread.top_missing:
            actors.append(_actor(process, ref, frames, stacks))
        elif like := by_frames.get(id(frames)):
            main = _is_main(process, thread, like.stack)
            actors.append(replace(like, ref=ref, thread=thread, main=main))
        else:
            actors.append(by_frames.setdefault(id(frames), _actor(process, ref, frames, stacks)))
    return _with_blocked_tasks(actors)


def _with_blocked_tasks(actors: list[Actor]) -> tuple[Actor, ...]:
    """Whatever else a task waits for, it cannot run while its loop's thread is blocked."""
    tasks = [(actor, actor.thread.task) for actor in actors if actor.thread.task]
    blocked = {actor.thread.tid for actor in actors if _blocks_loop(actor)} if tasks else set()
    for actor, task in tasks:
        if task.loop and task.loop in blocked:
            actors[actor.ref.thread] = replace(
                actor, kind="loop", timed=False, motion=Motion.STILL, can_go_on=False
            )
    return tuple(actors)


def _blocks_loop(actor: Actor) -> bool:
    return not actor.can_go_on or (actor.thread.in_task and actor.is_held_up)


def _actor(process: Process, ref: ThreadRef, frames: Sequence[Frame], stacks: Stacks) -> Actor:
    thread = process.threads[ref.thread]
    reading, awaited = thread.reading, thread.awaits
    asleep = bool(reading.kind) if reading else thread.activity == "asleep" or thread.is_overdue
    stack = stacks.of(frames, asleep, thread.top_missing, thread.task is not None)
    kind, timed, motion = activity_of(thread, stack)
    if process.stopped and motion is Motion.STILL:
        motion = Motion.SEEN_ONCE

    if waiting := _in_collective(process, thread, stack, kind, motion):
        kind, timed, motion = waiting
    if thread.earlier and _has_moved(thread, stack, stacks):
        motion = Motion.MOVED
    until_shutdown = False
    if awaited:
        kind, timed = _kind_at_object(awaited, thread, stack), awaited.timed
        until_shutdown = not thread.request and awaits_shutdown(
            awaited, stack, process, stacks.catalogue
        )
        standing = standing_at_object(thread, stack, kind, awaited)
        standing = Standing.IDLE if until_shutdown else standing
        standing = standing_in_service(thread, stack, kind, process) or standing
        if kind == "file-lock":  # it wakes to try again
            motion = Motion.STILL if timed else Motion.SEEN_ONCE
        is_endless = (awaited.timeout or 0) > _ENDLESS_TIMEOUT
        if is_endless and standing is not Standing.IDLE and motion is Motion.STILL:
            timed, motion = False, Motion.RETRYING
    else:
        kind = "loop" if _calls_own_loop(process, thread) else kind
        standing = standing_in_service(thread, stack, kind, process) or standing_of(
            thread, stack, kind
        )

    main = _is_main(process, thread, stack)
    has_time_limit = thread.request is not None and thread.request.has_time_limit
    return Actor(
        ref,
        thread,
        main,
        frames,
        stack,
        kind,
        timed,
        motion,
        idle=standing is Standing.IDLE,
        mid_task=standing is Standing.MID_TASK,
        can_go_on=timed or motion is Motion.MOVED or TRAITS[kind].ends_alone,
        awaits_shutdown=until_shutdown,
        has_alarm=has_time_limit
        or (main and "SIGALRM" in process.handlers and is_interruptible(kind, stack)),
    )


def _in_collective(
    process: Process, thread: Thread, stack: Stack, kind: Kind, motion: Motion
) -> Activity | None:
    """What a rank's log or its recorder adds to its stack."""
    if process.origin == "remains":  # a rank in no call has the frames of its latest
        return Activity("collective" if thread.collective else "unknown", False, Motion.SEEN_ONCE)
    if thread.collective and not thread.reading and kind in ("device", "unknown"):
        return Activity("collective", False, motion)
    has_pending = any(group.pending for group in process.process_groups)
    if has_pending and thread.collective and kind in ("sleep", "spin"):
        return Activity("collective", False, Motion.RETRYING)
    if has_pending and kind == "device":
        # A collective on a GPU returns at once, and the wait comes at the next synchronisation.
        is_spinning = thread.steady_frames >= len(stack.frames) - stack.call.last - 1
        return Activity("collective", False, Motion.STILL if is_spinning else motion)
    return None


def is_interruptible(kind: Kind, stack: Stack) -> bool:
    """Whether a signal makes the wait fail. Python's own waits do, if the handler raises."""
    waits_in_python = stack.interpreted and not stack.left_interpreter and kind != "gil"
    return waits_in_python or TRAITS[kind].across or kind in ("semaphore", "file-lock")


def _kind_at_object(awaited: Awaited, thread: Thread, stack: Stack) -> Kind:
    """Semaphores, queues and conditions also serve as pools of things to borrow."""
    if stack.has("lends") and awaited.kind in ("item", "condition", "event", "future"):
        return "permit"
    own_uses = (use for use in thread.uses if use.key == awaited.key and use.role != "may")
    gives_back = any(use.action == awaited.ended_by for use in own_uses)
    if awaited.kind == "semaphore" and (gives_back or stack.statement.action == "with"):
        return "permit"
    return awaited.kind


def _calls_own_loop(process: Process, thread: Thread) -> bool:
    """Whether it is blocked on a socket whose other end only its own event loop watches."""
    reading = thread.reading
    if reading is None or reading.peers != (process.pid,):
        return False
    return any(use.role == "serves" and use.key == reading.far_end for use in thread.uses)


def _has_moved(thread: Thread, stack: Stack, stacks: Stacks) -> bool:
    """Compares its stack with that of an earlier capture."""
    if thread.reading and (thread.reading.has_settled or thread.reading.attempt):
        return False
    before = stacks.of(thread.earlier)
    then, now = _own_calls(thread.earlier, before), _own_calls(thread.frames, stack)
    if stack.call.polls and thread.reading:  # it may have been caught on the loop's other line
        return [function for function, _ in then] != [function for function, _ in now]
    if then != now:
        return True
    return not thread.reading and before.call.kind != stack.call.kind


def _own_calls(frames: Sequence[Frame], stack: Stack) -> list[tuple[str | None, int | None]]:
    """A line stands for all its addresses, through which a thread that spins keeps moving."""
    return [(frames[i].function, frames[i].line or frames[i].address) for i in stack.work]


def _is_main(process: Process, thread: Thread, stack: Stack) -> bool:
    if thread.task or process.origin == "remains":
        return not thread.task
    # Only Linux gives the main thread its process's id.
    is_linux = not ("macos" in process.tools or stack.has("windows"))
    if process.pid is not None and thread.tid is not None and is_linux:
        return process.pid == thread.tid or (thread.name == "MainThread" and not thread.reading)
    return "main-root" in stack.roles or thread.name == "MainThread"
