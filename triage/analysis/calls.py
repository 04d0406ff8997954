"""The call at the top of a stack: whether it waits, for what, and where it ends."""

from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from triage.catalogue import Meaning
from triage.hints.python_line import statement
from triage.model.kinds import Kind
from triage.model.snapshot import Frame

# Waits that others are built from. A frame further out can say what the wait is for.
VAGUE = frozenset(
    {"unknown", "futex", "condition", "semaphore", "python-wait", "sleep", "spin", "io", "receive"}
)
_PRIMITIVE = ("futex", "condition", "semaphore")
_NO_CALLBACKS = ("gil", "mutex", "read-lock", "write-lock", "python-wait")
NEAR = 3  # how many frames may lie between a wait and the function that it is part of


class Call(Struct, frozen=True, gc=False):
    kind: Kind
    last: int = -1  # the outermost frame that is part of the wait
    timed: bool = False
    passing: bool = False  # it is in the code of a wait, but not seen to sleep there
    polls: bool = False  # it spins, or sleeps and tries again
    by_name: bool = False  # the kind is a guess from the name of one of the program's functions


RUNNING = Call("running")


class CallReader:
    """Reads a stack from its top outwards, for as long as the frames are a runtime's."""

    def __init__(self, frames: Sequence[Frame], meanings: Sequence[Meaning]) -> None:
        self._frames, self._meanings = frames, meanings

    @cached_property
    def _is_backend(self) -> bool:
        """A backend's worker runs the collective that another thread waits for."""
        return any(meaning.roles >= {"helper", "rank"} for meaning in self._meanings)

    @cached_property
    def _has_python(self) -> bool:
        return any(frame.python for frame in self._frames)

    def call(self, asleep: bool, trimmed: bool) -> Call:
        if not self._frames:
            return Call("unknown")
        top, meaning = self._frames[0], self._meanings[0]
        if top.python and not (meaning.sleeps or meaning.waits):
            return self._polling() or self._python_call(asleep)
        sleeps = asleep or (meaning.sleeps and "awake-on-top" not in meaning.roles)
        if not sleeps and meaning.roles & {"awake-on-top", "computes"} and not self._is_lost():
            return self._polling() or RUNNING
        call = self._wait()
        if call.kind != "unknown":
            if not sleeps and (polling := self._polling()):
                return polling
            in_libc = top.function is None and meaning.runtime
            return replace(call, passing=not (sleeps or in_libc or trimmed or top.python))
        if sleeps or trimmed or self._is_lost():
            return call
        # An unnamed function, or one of libc's that we do not know, may be a system call.
        plain_code = top.function is not None and "libc" not in meaning.roles
        # On Windows, a name with no line is only the nearest export.
        plain_code &= bool(top.line) or not any("windows" in m.roles for m in self._meanings)
        return self._polling() or (RUNNING if plain_code else call)

    def _wait(self) -> Call:
        call, timed, polls = Call("unknown"), False, False
        for index, meaning in enumerate(self._meanings):
            if "awake" in meaning.roles and call.kind in ("unknown", "futex"):
                return self._polling() or RUNNING
            if kind := self._refined(call, index):
                call = Call(kind, index)
            elif not self._passes(index):
                break
            timed, polls = timed or meaning.timed, polls or "spins" in meaning.roles
        return self._settled(replace(call, timed=timed, polls=polls))

    def _refined(self, call: Call, index: int) -> Kind | None:
        meaning, inner = self._meanings[index], call.kind
        outer: Kind | None = meaning.waits
        if meaning.collective and (inner in VAGUE or inner == "collective"):
            return None if self._is_backend else "collective"
        if outer == "gil" and inner not in ("parked", "world-stopped", "gil-handoff"):
            inside = {role for each in self._meanings[:index] for role in each.roles}
            if "forever" in inside:
                return "parked"
            return "world-stopped" if "parking" in inside else "gil"
        if meaning.over:
            return outer if inner == meaning.over and index <= call.last + NEAR else None
        if outer is None or outer == inner or "overrides" in meaning.roles:
            return outer
        if not meaning.runtime:  # a user's own lock type, which may also sleep for other reasons
            return outer if inner in _PRIMITIVE or (meaning.sleeps and inner in VAGUE) else None
        if outer == "futex":
            return outer if inner == "unknown" else None
        if outer in ("once", "condition", "semaphore") and inner in ("sleep", "io", "receive"):
            return None
        if outer == "once" and index - call.last > NEAR and inner != "condition":
            return None  # that once is running its callback
        return outer if inner in VAGUE else None

    def _passes(self, index: int) -> bool:
        """Whether frames beyond this one can still say more about the wait."""
        frame, meaning = self._frames[index], self._meanings[index]
        if frame.signal or meaning.roles & {"signal", "glue", "task"}:
            return False
        if "evaluator" in meaning.roles or frame.python:
            # Python frames show who made a call, but a bare evaluator hides them.
            return self._has_python and meaning.runtime
        # Taking a lock runs none of the program's code, so this is a helper that we do not know.
        beneath = self._meanings[index + 1 : index + NEAR]
        return meaning.runtime or any(m.waits in _NO_CALLBACKS and m.runtime for m in beneath)

    def _settled(self, call: Call) -> Call:
        """Tell apart the waits that look alike until their caller is known."""
        frames, meanings = self._frames, self._meanings
        beyond = range(call.last + 1, len(frames))
        caller = next((i for i in beyond if frames[i].function), None)
        roles = frozenset() if caller is None else meanings[caller].roles
        last = meanings[call.last].roles if call.last >= 0 else frozenset()
        by_interpreter = bool(beyond) and "interpreter" in meanings[beyond[0]].roles
        timed_condition = call.kind == "condition" and call.timed and not frames[call.last].python
        if timed_condition and by_interpreter and "releases-gil" not in last:
            return replace(call, kind="gil", timed=False)  # take_gil, in a stripped build
        if call.kind == "semaphore" and beyond and frames[beyond[0]].python:
            call = replace(call, kind="python-wait")  # the interpreter's own frames were left out
        if call.kind == "python-wait":
            if "keeps-gil" in last and caller == call.last + 1 and "releases-gil" not in roles:
                # Up to 3.1 the GIL itself is such a lock.
                return replace(call, kind="gil" if "evaluator" in roles else "mutex")
            python = next((frames[i] for i in beyond if frames[i].python), None)
            if python and statement(python.source).action != "wait":
                return replace(call, kind="python-lock")
        if call.kind in ("gil", "stop-world", "collective"):
            return replace(call, timed=False)  # these only poll, or give up by aborting the job
        return call

    def _python_call(self, asleep: bool) -> Call:
        """A Python frame on top hides what it called, unless its source line shows that."""
        action, lock = statement(self._frames[0].source)
        takes = action == "acquire" or "named-acquire" in self._meanings[0].roles
        # What `with name:` sleeps in has no frame of its own, so it is a lock.
        is_lock = lock is not None and (asleep or "lock" in lock.lower())
        if takes or (action == "with" and is_lock):
            return Call("python-lock", passing=True, by_name=True)
        return Call("sleep" if action == "sleep" else "unknown")

    def _polling(self) -> Call | None:
        """Waits that spin count though the thread is running."""
        for index, meaning in enumerate(self._meanings):
            if meaning.collective or meaning.waits == "device":
                kind: Kind = "collective" if meaning.collective else "device"
                return None if self._is_backend else Call(kind, index)
            if "backs-off" in meaning.roles:
                return Call("mutex", index, polls=True)
            if not (meaning.runtime or self._is_transport(index)):
                break
        return None

    def _is_transport(self, index: int) -> bool:
        """Whether it is in a library that a native collective polls through, such as a network's.

        A collective may also call the program back, for a reduction of its own.
        """
        frames, module = self._frames, self._frames[index].module
        outer = range(index + 1, len(frames))
        collective = next((i for i in outer if self._meanings[i].collective), None)
        if module is None or collective is None or frames[collective].python:
            return False
        return all(caller.module != module for caller in frames[collective + 1 :])

    def _is_lost(self) -> bool:
        """Unwinding failed at once, so even the top frame's name is suspect."""
        top, *callers = self._frames[:5]
        if any(meaning.roles - {"libc", "computes"} for meaning in self._meanings[:5]):
            return False
        return len(callers) < 4 and not top.file and not any(f.function for f in callers)
