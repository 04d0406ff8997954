"""What one stack shows by itself: its call, the program's own frames, and if it is mid-task."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, islice, takewhile
from operator import attrgetter

from msgspec.structs import replace

from triage.analysis.calls import NEAR, Call, CallReader
from triage.catalogue import Catalogue, Role
from triage.catalogue.context import meanings_of
from triage.hints.python_line import statement
from triage.model.kinds import LOCKS, Kind
from triage.model.snapshot import Frame
from triage.names import base_name, is_anonymous, name_parts

# Stages that a thread passes through and never idles in.
_STAGES: tuple[Role, ...] = (
    "static-init", "loading", "fork-handler", "thread-exit", "dealloc", "exiting", "finalizing",
    "before-finalizing", "request", "throw",
)  # fmt: skip
_NAMED_WAITS: dict[Role, Kind] = {
    "named-lock": "mutex",
    "named-barrier": "barrier",
    "named-result": "future",
    "named-room": "room",
    "named-permit": "permit",
}
_ROLES, _IS_PYTHON = attrgetter("roles"), attrgetter("python")
_IS_SIGNAL, _SOURCE, _COLLECTIVE = map(attrgetter, ("signal", "source", "collective"))
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl")


class Stack:
    """All threads whose stacks have the same calls share one. Indexes count from the top."""

    def __init__(
        self,
        frames: Sequence[Frame],
        catalogue: Catalogue,
        asleep: bool,
        trimmed: bool,
        of_task: bool,
    ) -> None:
        self.frames = frames
        self.meanings = meanings_of(frames, catalogue)
        self.roles: frozenset[Role] = frozenset().union(*map(_ROLES, self.meanings))
        self.scopes = [name_parts(frame.function or "", frame.python)[1] for frame in frames]
        self.signal_frame = self._signal_frame()
        self.python = any(map(_IS_PYTHON, frames))
        self.interpreted = self.python or "interpreter" in self.roles
        self.plain_call = CallReader(frames, self.meanings).call(asleep, trimmed)
        self.own = self._own_frames()
        self.native = (
            tuple(i for i in self.own if not frames[i].python) if self.python else self.own
        )
        # Further out, the frames are the parent's or a launcher's.
        fork = self.find("forked-child", "spawned-child") or len(frames)
        since_fork = self.own[: bisect_left(self.own, fork)]
        self.unwrapped = self._without_wrappers(since_fork, by_name=False)
        self.work = self._without_wrappers(self.unwrapped, by_name=True)
        self.in_destructor = self.has("destructor") and any(
            self.is_a(index, "destructor") for index in self.unwrapped
        )
        self.site = self.work[0] if self.work else None  # the program's function that waits
        # Where links are looked for, and whether a name was needed to find that frame.
        self.sites = dict.fromkeys(self.work[:1], True) | dict.fromkeys(self.unwrapped[:1], False)
        # The frame of a pool or an event loop that has called into the program's code.
        innermost = self.own[0] if self.own else len(frames)
        self.task = self.find("task", "pool", "event-loop", start=innermost)
        # The stack reaches the thread's start, so nothing is missing at that end.
        ends_in_runtime = bool(self.own) and self.meanings[-1].runtime
        self.rooted = ends_in_runtime or of_task or self.has("main-root", "thread-root")
        self.collective: str | None = next(
            filter(None, map(_COLLECTIVE, self.meanings[::-1])), None
        )
        self.statement = statement(next(map(_SOURCE, filter(_IS_PYTHON, frames)), None))
        self.is_helper = self.has("helper") and self.in_idle_pool
        self.call = self._named_call()
        wait = range(self.call.last + 1)
        self.conditions = [index for index in wait if self.meanings[index].waits == "condition"]
        # A lock that is built on a condition is not at that condition's address.
        outer = wait[: self.conditions[-1] : -1] if self.conditions else wait[::-1]
        self.lock_frames = [index for index in outer if self.meanings[index].address]

    def is_a(self, index: int, *roles: Role) -> bool:
        return not self.meanings[index].roles.isdisjoint(roles)

    def has(self, *roles: Role) -> bool:
        return not self.roles.isdisjoint(roles)

    def find(self, *roles: Role, start: int = 0, end: int | None = None) -> int | None:
        """The innermost frame that has one of the roles."""
        if self.roles.isdisjoint(roles):
            return None
        indexes = range(len(self.frames))[start:end]
        return next((index for index in indexes if self.is_a(index, *roles)), None)

    def own_inside(self, index: int | None) -> int | None:
        """The program's function that the given frame called into."""
        return next((own for own in reversed(self.own) if own < (index or 0)), None)

    @cached_property
    def place(self) -> int | None:
        """The frame to show a user: one with a name or a line, if the program has any."""
        frames, meanings = self.frames, self.meanings
        named = [i for i in self.work if frames[i].function and "glue" not in meanings[i].roles]
        if self.call.by_name and named[1:] and self.is_a(named[0], *_NAMED_WAITS):
            named.pop(0)  # the program's own queue or pool
        placed = (i for i in named if frames[i].line or not is_anonymous(frames[i]))
        return next(chain(placed, named, self.work), None)

    @cached_property
    def start(self) -> object:
        """A key that is equal for threads that were started to do the same job."""
        if self.find("pool", "idle", start=max(self.own, default=0)) is not None:
            return tuple(f.function for f in self.frames if f.python or not self.python)[-3:]
        for index in self._from_start(self.unwrapped)[-1:]:
            frame = self.frames[index]
            # Lambdas that were inlined into their launcher differ only in their address.
            name = None if self.is_a(index, "glue") else frame.function or frame.entry
            return name or frame.address or self
        return self

    @cached_property
    def mid_task(self) -> bool:
        """Whether it has begun something that others expect it to finish."""
        in_parallel_region = bool(self.own) and self.find("helper", end=self.own[0]) is not None
        return self.in_stage or self.task is not None or in_parallel_region

    @cached_property
    def in_stage(self) -> bool:
        """Whether it runs a destructor, a signal handler, an initialiser, an exit or the like."""
        return self.in_destructor or self.signal_frame is not None or self.has(*_STAGES)

    @cached_property
    def closer(self) -> int | None:
        """The outermost frame named for a close, if no loop runs between it and the wait."""
        found = None
        for index in self.own if self.has("named-stop") else ():
            if self.is_a(index, "named-loop") or self.find("event-loop", end=index) is not None:
                break
            if self.is_a(index, "named-stop"):
                found = index
        return found

    @cached_property
    def in_idle_pool(self) -> bool:
        """Whether it is a library's worker that has none of the program's code to run."""
        index = self.find("idle", "helper", end=self.site)
        if index is None or self.find("task", end=index) is not None:
            return False
        # A runtime's helper has none of the program's code beneath it either.
        return self.is_a(index, "idle") or not self.own

    @cached_property
    def at_top(self) -> bool:
        """Whether it waits in the function that the thread began in."""
        return self.rooted and not self.mid_task and self._is_outermost(self.unwrapped)

    @cached_property
    def in_serving_loop(self) -> bool:
        """Whether it is at the top of a loop that serves work, as far as depth and names show."""
        fetching = takewhile(lambda index: self.is_a(index, "named-fetch"), self.work)
        rest = self.work[len(list(fetching)) :]
        return not self.mid_task and (self._is_outermost(rest) or self.is_a(rest[0], "named-loop"))

    @cached_property
    def hides_wait(self) -> bool:
        """Whether it waits in a virtual machine, for which a lock and a queue are the same."""
        return self.call.kind != "running" and any(
            self.is_a(i, "hides-waits") for i in self.own[:1]
        )

    @cached_property
    def wanted_lock(self) -> str | None:
        """The library lock that it waits for, if the frames name one."""
        python = (index for index, frame in enumerate(self.frames) if frame.python)
        caller = islice(python, 1) if self.call.kind == "python-lock" else ()
        for meaning in (
            *self.meanings[: self.call.last + NEAR + 1],
            *(self.meanings[i] for i in caller),
        ):
            if meaning.takes or not (meaning.runtime or meaning.waits):
                return meaning.takes
        return None

    @cached_property
    def held_locks(self) -> dict[str, int]:
        """The library locks that its frames show it to hold, and the innermost frame of each."""
        if not any(map(attrgetter("holds"), self.meanings)):
            return {}
        # The frames that are trying to take a lock do not hold it yet.
        bounds = (*self.own[:1], self.signal_frame, len(self.frames))
        trying = min(index for index in bounds if index is not None)
        wanted = self.wanted_lock if self.call.kind in LOCKS | {"futex", "unknown"} else None
        held: dict[str, int] = {}
        for index, meaning in enumerate(self.meanings):
            if meaning.holds and not (index < trying and meaning.holds == wanted):
                held.setdefault(meaning.holds, index)
        return held

    @cached_property
    def interpreter_frame(self) -> int | None:
        """The innermost frame of CPython outside the wait."""
        outside = range(self.call.last + 1, len(self.frames)) if self.interpreted else ()
        inside = (i for i in outside if self.frames[i].python or self.is_a(i, "interpreter"))
        return next(inside, None)

    @cached_property
    def left_interpreter(self) -> bool:
        """Whether it went from Python into native code by a path that keeps the GIL by default."""
        caller = self.interpreter_frame
        if caller is None or self.find("releases-gil", end=caller + 1) is not None:
            return False
        if self.plain_call.kind in ("python-wait", "python-lock") or self.frames[0].python:
            return False
        return bool(self.native and self.native[0] < caller) or self.plain_call.kind in LOCKS

    @cached_property
    def frees_object(self) -> bool:
        """Whether it left the interpreter through a deallocation, which needs the GIL."""
        return self.left_interpreter and bool(self.find("dealloc", end=self.find("evaluator")))

    def _signal_frame(self) -> int | None:
        if not (self.has("signal") or any(map(_IS_SIGNAL, self.frames))):
            return None
        # A child that was forked in a handler never returns to it.
        since_fork = enumerate(self.frames[: self.find("forked-child")])
        return next((i for i, f in since_fork if f.signal or self.is_a(i, "signal")), None)

    def _own_frames(self) -> tuple[int, ...]:
        frames, meanings = self.frames, self.meanings
        own: list[int] = []
        # Where Python has called PyTorch to compute or to communicate, its own line says more.
        kind = self.plain_call.kind
        skips_framework = (
            self.interpreted if kind == "collective" else self.python and kind == "running"
        )
        for index in range(self.plain_call.last + 1, len(frames)):
            # The program's innermost function may have been inlined into a runtime's glue.
            if meanings[index].runtime and (own or not self.is_a(index, "glue")):
                continue
            if skips_framework and self.is_a(index, "framework"):
                continue
            if not (frames[index].signal or frames[index].address == 0):
                own.append(index)
        return tuple(own)

    def _without_wrappers(self, own: tuple[int, ...], by_name: bool) -> tuple[int, ...]:
        """A wrapper lies directly on the wait, or on another wrapper, and has a caller."""
        for position, index in enumerate(own[:-1]):
            named = self.is_a(index, "named-wrapper") and not self.is_a(index, "named-locked")
            thin = self._is_thin(index, own[position + 1], innermost=index == self.own[0])
            # An extension's entry point is the last of its code, whatever it is called.
            is_entry = self.frames[own[position + 1]].python and not self.frames[index].python
            if not (thin or (by_name and named and not is_entry)):
                return own[position:]
        return own[-1:]

    def _is_thin(self, index: int, caller: int, innermost: bool) -> bool:
        frame, kind = self.frames[index], self.plain_call.kind
        _, scope, method = name_parts(frame.function or "", frame.python)
        if frame.python:
            return method in ("__enter__", "acquire") and kind != "unknown"
        if method and scope.rpartition("::")[2] == method:  # a guard object's constructor
            return kind in ("mutex", "read-lock", "write-lock", "gil", "unknown")
        if kind == "sleep":
            return innermost and frame.inlined and not is_anonymous(frame)
        file, callers_file = frame.file or "", self.frames[caller].file or ""
        from_header = file.endswith(_HEADERS) and base_name(file) != base_name(callers_file)
        return from_header and frame.inlined and kind in LOCKS

    def _is_outermost(self, own: tuple[int, ...]) -> bool:
        hidden_callers = own and not self.python and self.find("evaluator", start=own[-1])
        return not hidden_callers and len(self._from_start(own)) <= 1

    def _from_start(self, own: tuple[int, ...]) -> tuple[int, ...]:
        """Drops the lambdas and entry points that only lead to the thread's first function."""
        for position in range(len(own) - 1, 0, -1):
            frame, inner = self.frames[own[position]], self.frames[own[position - 1]]
            calls_main = name_parts(inner.function or "", inner.python)[2] == "main"
            is_entry = frame.function in ("main", "<module>") and calls_main
            if not (is_entry or is_anonymous(frame) or self.is_a(own[position], "glue")):
                return own[: position + 1]
        return own[:1]

    def _named_call(self) -> Call:
        """What the program's own names, or its source, make of a wait."""
        call, site = self.plain_call, self.site
        if site is None:
            return call
        polls = call.kind in ("sleep", "spin", "running")
        if polls and any(self.frames[index].retries for index in self.own[:2]):
            return replace(call, kind="mutex", polls=True, by_name=True)
        return self._call_by_name(site, polls) or self._polled_flag() or call

    def _polled_flag(self) -> Call | None:
        call = self.plain_call
        if call.kind == "sleep" and any(self.frames[index].polls for index in self.own[:2]):
            return replace(call, kind="spin", polls=True, by_name=True)
        return None

    def _call_by_name(self, site: int, polls: bool) -> Call | None:
        if not self.has(*_NAMED_WAITS):
            return None
        call = self.plain_call
        wrappers = [index for index in self.own if index < site]
        blocks = call.kind in ("futex", "condition", "semaphore")
        for role, kind in _NAMED_WAITS.items():
            if kind == "mutex":
                fits, names = blocks or polls or call.kind == "unknown", wrappers
            else:  # a thread's first function is named for its job, not for its wait
                fits, names = blocks, wrappers if self.at_top else [*wrappers, site]
            if fits and any(self.is_a(index, role) for index in names):
                return replace(call, kind=kind, polls=polls, by_name=True)
        return None
