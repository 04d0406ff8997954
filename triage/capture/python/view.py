"""One Python process, as every part of the reader sees it."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from triage.capture.databases.postgresql import LockWait
from triage.capture.linux.sock_diag import Connection
from triage.capture.python.vm.frames import PyFrame
from triage.capture.python.vm.interpreter import Interpreter
from triage.capture.source_files import SourceFiles
from triage.model.job import Collective, Raised
from triage.model.service import Query, Request
from triage.model.snapshot import Awaited, ObjectUse, Reading, Task
from triage.names import is_in_package
from triage.sourcefile import source_line

C10D = "torch.distributed.distributed_c10d"
_WITH_PRIMITIVES = ("/filelock/", "/gevent/", "/trio/", "/anyio/")


class Network:
    """What the kernel says of the process's connections during one sample. A core has none."""

    def of_descriptor(self, descriptor: int) -> Connection | None:
        return None

    def from_port(self, clients_port: int) -> Connection | None:
        return None

    def backend_at(self, reading: Reading) -> int | None:
        """The pid of the PostgreSQL backend at the other end, if it runs on this machine."""
        return None

    def lock_wait(self, backend: int) -> LockWait | None:
        return None

    def wake_ups(self, pid: int) -> int:
        return 0


@dataclass(frozen=True)
class Surroundings:
    """What the kernel says of the process. The defaults are all that a core can say."""

    pid: int
    thread_of: Callable[[int, int | None], int | None]  # from a pthread_t, or the id that it sees
    sources: SourceFiles
    is_live: bool = False
    target_of: Callable[[int], str] = lambda descriptor: ""
    transfer: Callable[[int, bool], Reading | None] = lambda descriptor, reads: None
    child: Callable[[int], int | None] = lambda inner_pid: None
    start_time: Callable[[int], int] = lambda pid_or_tid: 0
    mappers: Callable[[str], tuple[int, ...]] = lambda file_id: ()
    family: tuple[int, ...] = ()  # the processes that are captured with it
    parent: int | None = None
    network: Callable[[], Network] = Network


@dataclass
class ActorSample:
    """A thread or a task, in one sample."""

    frames: list[PyFrame]  # innermost first
    name: str | None = None
    holds_gil: bool = False
    task: Task | None = None
    awaited: Awaited | None = None
    reading: Reading | None = None  # in place of the kernel's
    uses: list[ObjectUse] = field(default_factory=list)
    # What it can reach: the frames that it will go back to, and callbacks that it will run.
    ahead: list[PyFrame] = field(default_factory=list)
    callbacks: list[int] = field(default_factory=list)
    subject: int = 0  # the object in `awaited`
    sleeps_on: int = 0  # the lock or the future beneath that
    request: Request | None = None
    query: Query | None = None
    in_task: bool = False
    exceptions: int = 0  # of a thread: its stack of those that are being handled
    collective: Collective | None = None
    handling: Raised | None = None
    borrowed: set[tuple[str, int]] = field(default_factory=set)  # a pool's key, and a connection

    @cached_property
    def position(self) -> int:
        """A busy loop gives a new task the addresses of the last one, but seldom its name."""
        places = ((frame.address, frame.code.address, frame.unit) for frame in self.frames)
        return digest(self.name, self.sleeps_on, *places)


def digest(*values: object) -> int:
    """Is the same in every run of triage, unlike `hash`, and gives no value away."""
    return zlib.crc32(ascii(values).encode())


class View:
    def __init__(self, interpreter: Interpreter, surroundings: Surroundings) -> None:
        self.interpreter, self.surroundings = interpreter, surroundings
        self.heap, self.frames = interpreter.heap, interpreter.frames
        self._checked: set[int] = set()  # code objects

    def check_sources(self, frames: Sequence[PyFrame]) -> None:
        for code in (frame.code for frame in frames if not self.is_standard(frame)):
            if code.address not in self._checked:
                self._checked.add(code.address)
                self.surroundings.sources.check_python(code.file, code.fits)

    def source_line(self, frame: PyFrame, line: int) -> str | None:
        return source_line(self.surroundings.sources.path(frame.code.file), line)

    def key(self, obj: int) -> str:
        """The key of an object that only this process has."""
        return f"{self.surroundings.pid}:{obj:x}"

    def is_standard(self, frame: PyFrame) -> bool:
        return self.interpreter.is_standard(frame.code.file)

    def is_in(self, frame: PyFrame, file: str, *functions: str) -> bool:
        """Whether it runs in this file of the standard library, and in one of these functions."""
        is_named = not functions or frame.code.short_name in functions
        return is_named and frame.code.file.endswith(f"/{file}") and self.is_standard(frame)

    def is_library(self, frame: PyFrame) -> bool:
        return self.is_standard(frame) or is_in_package(frame.code.file)

    def library_call(self, frames: Sequence[PyFrame]) -> list[PyFrame]:
        """The frames of the standard library that lie on top."""
        return list(takewhile(self.is_standard, frames))

    def is_primitive(self, frame: PyFrame) -> bool:
        """Whether it is the standard library's, or of a package with its own locks and queues."""
        return self.is_standard(frame) or any(name in frame.code.file for name in _WITH_PRIMITIVES)

    def since_fork(self, frames: Sequence[PyFrame]) -> list[PyFrame]:
        """A multiprocessing child never returns to the frames that its parent was in."""
        launch = "multiprocessing/popen_fork.py", "_launch"
        inner = list(takewhile(lambda frame: not self.is_in(frame, *launch), frames))
        return inner or list(frames)

    def weak_members(self, weak_set: int) -> list[int]:
        references = self.heap.items(self.heap.get(weak_set, "data"))
        return list(filter(None, map(self.heap.field, references)))
