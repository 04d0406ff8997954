"""What one stack shows by itself: where it waits, and which frames are the program's own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from triage.catalogue import Catalogue, Meaning, Role
from triage.model import Frame, WaitKind

Kind = WaitKind | Literal["running", "unknown"]

LOCKS = frozenset({"mutex", "read-lock", "write-lock", "guard", "once", "python-lock"})
# Waits that other things are built from. A frame further out can say what the wait is for.
VAGUE = frozenset(
    {"unknown", "futex", "condition", "semaphore", "python-wait", "sleep", "io", "spin"}
)
_GUESSABLE: frozenset[Role] = frozenset(
    {
        "libc",
        "interpreter",
        "evaluator",
        "main-root",
        "thread-root",
        "idle",
        "helper",
        "rank",
        "task",
    }
)
_TAKES_LOCK = re.compile(r"with ([\w.]+):|([\w.]+)\.acquire\(\)")
_NEAR = 3  # how many frames may lie between a wait and the function that names its lock


@dataclass(frozen=True)
class Wait:
    kind: Kind
    first: int = 0
    last: int = -1  # the outermost frame that is part of the wait
    timed: bool = False
    doubtful: bool = False  # the frames suggest this wait without showing it


class Shape:
    """Shared by all threads whose stacks have the same functions."""

    def __init__(self, frames: Sequence[Frame], catalogue: Catalogue, asleep: bool | None) -> None:
        self.frames = frames
        self.meanings = _meanings(frames, catalogue)
        self.roles: frozenset[Role] = frozenset().union(*(m.roles for m in self.meanings))
        self.signal_frame = next(
            (i for i, f in enumerate(frames) if f.signal or "signal" in self.meanings[i].roles),
            None,
        )
        self.python = any(frame.python for frame in frames)
        self.interpreted = self.python or "interpreter" in self.roles
        self.wait = self._wait_from(0, asleep)
        if self.wait.kind == "running" and self.signal_frame is not None:
            interrupted = self._wait_from(self.signal_frame + 1, None)
            if interrupted.kind == "join":  # most likely Ctrl-C on a thread that was hung
                self.wait = replace(interrupted, doubtful=True)
        self.own = self._own_frames()
        if self.wait.kind == "running" and _is_lost(frames, self.roles):
            self.wait = Wait("unknown")
        self.site = self.own[0] if self.own else None
        self.native = tuple(index for index in self.own if not frames[index].python)

    def find(self, *roles: Role, start: int = 0, end: int | None = None) -> int | None:
        """The innermost frame that has one of the roles."""
        indexes = range(len(self.frames))[start:end] if self.roles.intersection(roles) else ()
        return next((i for i in indexes if self.meanings[i].roles.intersection(roles)), None)

    def own_inside(self, index: int) -> int | None:
        """The program's function that the given frame called into."""
        return next((own for own in reversed(self.own) if own < index), None)

    @cached_property
    def lock(self) -> str | None:
        """The library lock that it waits for, if the frames name one."""
        for meaning in self.meanings[self.wait.first : self.wait.last + _NEAR + 1]:
            if meaning.takes or not (meaning.runtime or meaning.waits):
                return meaning.takes
        return None

    @cached_property
    def python_lock(self) -> tuple[str | None, str] | None:
        """The file and the expression of the lock that its innermost Python line takes."""
        frame = next((frame for frame in self.frames if frame.python), None)
        taken = frame and _TAKES_LOCK.match(frame.source or "")
        return (frame.file, taken[1] or taken[2]) if frame and taken else None

    @cached_property
    def implied_locks(self) -> dict[str, int]:
        """The library locks that its frames show it to hold, and the innermost frame of each."""
        # The frames that are trying to take a lock do not hold it yet.
        trying = min(
            index for index in (self.site, self.signal_frame, len(self.frames)) if index is not None
        )
        held: dict[str, int] = {}
        for index, meaning in enumerate(self.meanings):
            if meaning.holds and not (
                index < trying
                and meaning.holds == self.lock
                and self.wait.kind in LOCKS | {"futex", "unknown"}
            ):
                held.setdefault(meaning.holds, index)
        return held

    @cached_property
    def address_arguments(self) -> list[tuple[int, tuple[str, ...]]]:
        """The frames of the wait that may print its address, outermost first."""
        # A lock that is built on a condition is not at that condition's address.
        outwards = range(self.wait.first, self.wait.last + 1)
        inner = max((i for i in outwards if self.meanings[i].waits == "condition"), default=-1)
        indexes = range(self.wait.last, inner, -1)
        return [(i, self.meanings[i].address) for i in indexes if self.meanings[i].address]

    @cached_property
    def collective(self) -> str | None:
        return next((m.collective for m in reversed(self.meanings) if m.collective), None)

    @cached_property
    def place(self) -> int | None:
        """The frame that best says where the thread is, though it has no code of the program's."""
        named = [index for index, frame in enumerate(self.frames) if frame.function]
        named = [i for i in named if self.frames[i].python and i > self.wait.last] or named
        callers = (i for i in named if i > self.wait.last and "libc" not in self.meanings[i].roles)
        return self.site if self.own else next(callers, named[0] if named else None)

    @cached_property
    def site_key(self) -> object:
        """Equal for stacks that block at the same place in the program."""
        frame = None if self.site is None else self.frames[self.site]
        return (frame.function, frame.line) if frame and frame.function else self

    @cached_property
    def idle(self) -> bool:
        """At the top of a pool's loop, with none of the program's code above it."""
        if self.wait.kind in LOCKS or self.wait.kind in ("gil", "device", "collective"):
            return False
        index = self.find("idle", "helper", end=self.site)
        if index is None or self.find("task", end=index) is not None:
            return False
        # A runtime's helper has none of the program's code beneath it either.
        return "idle" in self.meanings[index].roles or not self.own

    @cached_property
    def helper(self) -> bool:
        return self.idle and "helper" in self.roles

    @cached_property
    def rooted(self) -> bool:
        """The stack reaches the thread's start, so nothing is missing at that end."""
        unnamed_libc = bool(self.frames) and "libc" in self.meanings[-1].roles and self.own
        return bool(self.roles & {"main-root", "thread-root"} or unnamed_libc)

    @cached_property
    def interpreter_frame(self) -> int | None:
        """The innermost frame of CPython outside the wait."""
        outside = range(self.wait.last + 1, len(self.frames))
        return next(
            (
                i
                for i in outside
                if self.frames[i].python or "interpreter" in self.meanings[i].roles
            ),
            None,
        )

    @cached_property
    def left_interpreter(self) -> bool:
        """It went from Python into native code by a path that keeps the GIL unless told not to."""
        caller = self.interpreter_frame
        if caller is None or self.find("releases-gil", end=caller + 1) is not None:
            return False
        if self.wait.kind in ("python-wait", "python-lock") or self.frames[0].python:
            return False
        return bool(self.native and self.native[0] < caller) or self.wait.kind in LOCKS

    @cached_property
    def frees_object(self) -> bool:
        """It left the interpreter through a deallocation, the strongest sign of holding the GIL."""
        return (
            self.left_interpreter and self.find("dealloc", end=self.find("evaluator")) is not None
        )

    def _own_frames(self) -> tuple[int, ...]:
        own: list[int] = []
        for index in range(self.wait.last + 1, len(self.frames)):
            meaning = self.meanings[index]
            inlined_into_glue = not own and "glue" in meaning.roles
            junk = self.frames[index].signal or self.frames[index].address == 0
            if (inlined_into_glue or not meaning.runtime) and not junk:
                own.append(index)
        return tuple(own)

    def _wait_from(self, first: int, asleep: bool | None) -> Wait:
        frames, meanings = self.frames, self.meanings
        if first >= len(frames):
            return Wait("unknown")
        if frames[first].python and not meanings[first].sleeps:
            return self._python_wait(first)
        sleeps = meanings[first].sleeps and "awake-on-top" not in meanings[first].roles
        if not (asleep or sleeps or self._is_unnamed_libc(first)):
            polling = (i for i, m in enumerate(meanings) if m.collective or m.waits == "device")
            return self._polling_wait(next(polling, None)) or Wait("running")

        wait = Wait("unknown", first, first - 1, doubtful=frames[first].python)
        timed = False
        for index in range(first, len(frames)):
            meaning = meanings[index]
            if "awake" in meaning.roles and wait.kind in ("unknown", "futex"):
                return Wait("running")
            if kind := self._refined(wait, index):
                wait = replace(wait, kind=kind, last=index)
            elif not self._passes(index):
                break
            timed = timed or meaning.timed
        return self._settled(replace(wait, timed=timed))

    def _refined(self, wait: Wait, index: int) -> Kind | None:
        meaning, inner = self.meanings[index], wait.kind
        outer: Kind | None = meaning.waits
        if meaning.collective and (inner in VAGUE or inner == "collective"):
            return None if self._in_pool() else "collective"
        if outer == "gil" and inner not in ("parked", "world-stopped", "gil-handoff"):
            if self.find("forever", end=index) is not None:
                return "parked"
            return "world-stopped" if self.find("parking", end=index) is not None else "gil"
        if outer is None or outer == inner or "overrides" in meaning.roles:
            return outer
        if not meaning.runtime:  # a naming convention is too weak to turn a sleep into a lock
            return outer if inner in ("futex", "condition", "semaphore") else None
        if outer == "futex":
            return outer if inner == "unknown" else None
        if outer in ("once", "condition", "semaphore") and inner in ("sleep", "io", "spin"):
            return None
        if outer == "once" and index - wait.last > _NEAR:  # that once is running its callback
            return None
        return outer if inner in VAGUE else None

    def _in_pool(self) -> bool:
        """A backend's worker runs the collective that another thread waits for."""
        return any(m.roles >= {"helper", "rank"} for m in self.meanings)

    def _passes(self, index: int) -> bool:
        """Whether frames beyond this one can still say more about the wait."""
        frame, meaning = self.frames[index], self.meanings[index]
        if frame.signal or meaning.roles & {"signal", "glue"}:
            return False
        if "evaluator" in meaning.roles or frame.python:
            # Python frames show who made a call, but a bare evaluator hides them.
            return self.python and meaning.runtime
        if frame.function is None and not meaning.runtime:
            return any(m.waits == "gil" for m in self.meanings[index + 1 : index + _NEAR])
        return meaning.runtime

    def _settled(self, wait: Wait) -> Wait:
        """Tell apart the waits that look alike until their caller is known."""
        beyond = range(wait.last + 1, len(self.frames))
        caller = next((i for i in beyond if self.frames[i].function), None)
        roles = frozenset() if caller is None else self.meanings[caller].roles
        by_interpreter = bool(beyond) and "interpreter" in self.meanings[beyond[0]].roles
        last = self.meanings[wait.last].roles if wait.last >= 0 else frozenset()
        polls = wait.kind == "condition" and wait.timed and not self.frames[wait.last].python
        if polls and by_interpreter and "releases-gil" not in last:
            return replace(wait, kind="gil", timed=False)  # take_gil, in a stripped build
        if wait.kind == "python-wait":
            if "keeps-gil" in last and caller == wait.last + 1 and "releases-gil" not in roles:
                # Up to 3.1 the GIL itself is such a lock.
                return replace(wait, kind="gil" if "evaluator" in roles else "mutex")
            python = next((i for i in beyond if self.frames[i].python), None)
            if python is not None and _may_lock(self.frames[python].source):
                return replace(wait, kind="python-lock")
        if wait.kind in ("gil", "stop-world", "collective"):
            return replace(wait, timed=False)  # these only poll, or give up by aborting the job
        return wait

    def _python_wait(self, first: int) -> Wait:
        """A Python frame on top hides what it called, unless its source line shows that."""
        if wait := self._polling_wait(first if self.meanings[first].collective else None):
            return wait
        source = self.frames[first].source or ""
        if ".acquire(" in source or (source.startswith("with ") and "lock" in source.lower()):
            return Wait("python-lock", doubtful=True)
        return Wait("sleep" if "sleep(" in source else "unknown")

    def _polling_wait(self, index: int | None) -> Wait | None:
        """Collectives and device waits spin, so they count though the thread is running."""
        if index is None or self._in_pool() or not all(m.runtime for m in self.meanings[:index]):
            return None
        return Wait("collective" if self.meanings[index].collective else "device", 0, index)

    def _is_unnamed_libc(self, index: int) -> bool:
        return self.frames[index].function is None and "libc" in self.meanings[index].roles


def _is_lost(frames: Sequence[Frame], roles: frozenset[Role]) -> bool:
    """Unwinding failed at once, so even the top frame's name is suspect."""
    if len(frames) == 1:
        return not frames[0].file and roles <= {"libc"}
    return len(frames) < 5 and roles <= {"libc"} and not any(f.function for f in frames[1:])


def _may_lock(source: str | None) -> bool:
    return source is None or not any(call in source for call in (".get(", ".join(", ".wait("))


def _meanings(frames: Sequence[Frame], catalogue: Catalogue) -> list[Meaning]:
    meanings = list(map(catalogue.meaning, frames))
    # A guessed frame may be stale. Only the first few are trusted, and only to name the wait.
    for count, index in enumerate(i for i, frame in enumerate(frames) if frame.guessed):
        meaning = meanings[index]
        waits = meaning.waits if count <= _NEAR else None
        meanings[index] = Meaning(meaning.runtime, meaning.roles & _GUESSABLE, waits)
    homeless = [i for i, frame in enumerate(frames) if not (frame.module or frame.file)]
    if any("interpreter" in meanings[index].roles for index in homeless):
        # gdb names no module for the executable, which here is Python itself.
        for index in homeless:
            frame = frames[index]
            if not (meanings[index].runtime or frame.signal or "::" in (frame.function or "")):
                roles: frozenset[Role] = frozenset({*meanings[index].roles, "interpreter"})
                meanings[index] = replace(meanings[index], runtime=True, roles=roles)
    return meanings
