"""What was seen of some processes: their threads, frames and waits."""

from collections.abc import Iterator, Sequence
from typing import Literal, overload

from msgspec import Struct

from triage.model.job import Branch, Collective, ProcessGroup, Raised
from triage.model.kinds import WaitKind
from triage.model.service import Query, Request

# Keys of an ObjectUse: the process itself; and how those of a SQLite connection, an executor, and
# what several processes share begin.
THIS_PROCESS, DATABASE, EXECUTOR, SHARED = "process", "sqlite ", "pool ", "shared "
LONG_WAIT = 2.5  # seconds; a thread that has not run for this long is not just waiting its turn

LockState = Literal[
    "guarded",  # a guard variable of a library's holds it
    "taken",  # a statement took it, and none has released it
    "doubted",  # the same, on some paths
    "local",  # a dump prints a guard for it, which may not have been constructed yet
    "taking",  # the statement is on the frame's current line
    "pointer",  # the frame only has its address
    "leaks",  # in the frame's file, this line leaves a function with that lock still held
]

# `remains` are the logs and flight recorders of a job that has died.
Origin = Literal["dump", "live", "core", "audit", "remains"]
Assumption = Literal["second-caller", "tests-overlap"]
BindingTool = Literal["cython", "pybind11", "nanobind", "pyo3"]

# What must be done to a Python object to end a wait on it. A pipe is written by `put`.
Action = Literal[
    "release", "set", "notify", "put", "get", "task_done", "resolve", "arrive", "cancel", "end"
]  # fmt: skip
ObjectRole = Literal[
    "holds",  # it is inside `with` on it
    "took",  # a statement acquired it, and a later one will release it
    "doubted",  # either of those, but it may have let go
    "runs",  # it is that task or that loop, or it runs that future
    "serves",  # it is a worker of that pool
    "borrows",  # it is inside `with` on that connection or one of that pool, or has the lease
    "keeps",  # one of its variables has such a connection, which others may have too
    "can",  # code that it can still run does the action to it
    "may",  # the same, as far as can be told with no source, or after a wait of its own on it
    "has",  # it reaches it
]
_QUEUES = (
    "Queue", "SimpleQueue", "asyncio.Queue", "multiprocessing.Queue", "multiprocessing.SimpleQueue",
    "manager's Queue", "manager's JoinableQueue", "gevent.Queue", "trio channel", "anyio stream",
)  # fmt: skip


def local_part(key: str) -> str:
    """An object's key without its process. A fork's copy of the object has the same."""
    return key.rpartition(":")[2]


class Frame(Struct, frozen=True, gc=False):
    """One frame as its tool printed it. `function` is demangled and has no parameter list."""

    function: str | None = None
    address: int | None = None
    arguments: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    inlined: bool = False
    signal: bool = False
    python: bool = False
    guessed: bool = False  # found by scanning the stack, so it may be stale
    entry: int | None = None  # where the function starts, which identifies a stripped one
    source: str | None = None
    within: tuple[str, ...] = ()  # a hint: the `with` blocks around a Python frame's line
    retries: bool = False  # a hint: its line is in a loop that tries a lock until it gets it
    number: int | None = None  # as the dump printed it; a gap shows that frames were left out
    polls: bool = False  # a hint: its line is in a loop that only sleeps until something changes
    binding: str | None = None  # what Python code calls it, where its own name does not say
    bound_by: BindingTool | None = None  # with that name: the tool that its module was made with
    offset: int | None = None  # of a frame with no name: its address as the module was linked


class RepeatedFrames(Sequence[Frame]):
    """A stack that differs from `like` in pointers and load addresses alone, read on demand."""

    __slots__ = ("like",)
    like: tuple[Frame, ...]

    def arguments(self, index: int) -> str | None:
        raise NotImplementedError

    def frame(self, index: int) -> Frame:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.like)

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, range(len(self.like)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Frame]: ...
    def __getitem__(self, index: int | slice) -> Frame | Sequence[Frame]:
        chosen = range(len(self.like))[index]
        return self.frame(chosen) if isinstance(chosen, int) else tuple(map(self.frame, chosen))


def calls_of(frames: Sequence[Frame]) -> Sequence[Frame]:
    """The frames, perhaps with the pointers and load addresses of a like thread. Quick to read."""
    return getattr(frames, "like", frames)


class Reading(Struct, frozen=True, gc=False):
    """A thread's wait, as the kernel and the lock's own memory give it."""

    kind: WaitKind | None  # None: it is running
    address: int | None = None
    symbol: str | None = None
    timed: bool = False
    steady: bool = True  # it made no progress between two readings
    restless: bool = False  # same wait both times, but it woke in between, as for a signal
    external: bool = False  # something outside the snapshot can end the wait
    owner: int | None = None  # a thread id
    owner_fate: Literal["exited", "parent"] | None = None
    peers: tuple[int, ...] = ()  # the pids that can end the wait, or that have the lock
    since: float | None = None  # seconds for which it has not run
    busy: bool = False  # it was running at both readings
    endpoint: str | None = None  # the socket's peer, or the file, that it reads or writes
    guessed: bool = False  # only the shape of memory says that this is such a lock
    peer_end: int | None = None  # of a local socket: the inode there; `address` is its own
    accepted: bool = True
    one_of_several: bool = False  # of a file lock: its holder has others, too
    refused: bool = False  # the kernel found that the wait closes a cycle; only frames show which
    outbound: bool = False  # it is on a socket that this process connected, as a client does
    attempt: int = 0  # of a wait that polls: a digest that stays until a new wait begins

    @property
    def far_end(self) -> str | None:
        """The pipe, or the socket at the other end, as an ObjectUse names it."""
        if self.peer_end:
            return f"socket:[{self.peer_end}]"
        return f"pipe:[{self.address}]" if self.kind in ("pipe-read", "pipe-write") else None

    @property
    def is_at_full_fifo(self) -> bool:
        return self.kind == "pipe-write" and self.address is None and self.endpoint is not None

    @property
    def has_settled(self) -> bool:
        """It may have hung between two captures, so movement then does not outweigh this."""
        return self.steady and (self.owner is not None or (self.since or 0) >= LONG_WAIT)


class LockUse(Struct, frozen=True, gc=False):
    """A frame's part in a lock, from its variables or from its source."""

    frame: int
    state: LockState
    line: int | None = None  # of the statement that takes it
    source: str | None = None
    expression: str | None = None
    address: int | None = None
    size: int = 1
    member: str | None = None  # `Account::m`
    shared: bool = False
    tries: bool = False  # it may give up
    of_file: bool = False


class Awaited(Struct, frozen=True, gc=False):
    """The Python object that a thread or a task waits on."""

    kind: WaitKind
    key: str  # the same for every actor that uses the object, in any process
    type: str  # one of our own labels, such as `Queue` or `asyncio.Lock`, whatever its subclass
    ended_by: Action  # what another actor must do to it; a wait in `put` is ended by `get`
    name: str | None = None  # its variable or attribute, in the frame that waits
    state: str | None = None  # `full`, `2 of 3 have arrived`
    timed: bool = False
    timeout: float | None = None
    parts: tuple[str, ...] = ()  # the keys of the tasks, futures or pools that must finish first
    needs_all: bool = False  # of those parts; else any one will do
    sharers: tuple[int, ...] = ()  # the other processes that have it
    external: bool = False  # and those may not be all
    private: bool = False  # its reference counts show that no other code has it
    signallers: tuple[str, ...] | None = None  # the functions that do the action, if source is here
    in_loop: bool = False  # the line that waits is in a loop
    interruptible: bool = False  # the function that waits handles KeyboardInterrupt
    in_package: bool = False  # that function is an installed package's
    is_own: bool = False  # that function makes objects of this type
    has_asked: bool = False  # that function also hands work to others, as with `put` or `submit`
    loss: str | None = None  # what is known to have become of whoever should end the wait
    is_free: bool = False  # of a lock or a semaphore: its own fields say that it could be taken
    capacity: int | None = None  # of a pool: how many it has lent
    borrowed: int = 0  # how many of those an actor is seen to borrow

    @property
    def is_polled(self) -> bool:
        """Such a wait mostly times out only to begin again."""
        return self.timed and self.kind in ("event", "item")

    @property
    def is_multiprocessing(self) -> bool:
        return self.type.startswith(("multiprocessing", "manager"))

    @property
    def is_queue(self) -> bool:
        return self.type in _QUEUES

    @property
    def is_plain_lock(self) -> bool:
        """Whether it is a lock that records no owner, so that any actor may release it."""
        return self.type in ("Lock", "asyncio.Lock", "multiprocessing.Lock", "gevent.Lock")

    @property
    def is_flag(self) -> bool:
        """Whether it carries nothing but the news that something has happened."""
        is_bare_future = self.type == "asyncio.Future" and self.parts in ((), (self.key,))
        return self.kind in ("event", "condition") or is_bare_future


class ObjectUse(Struct, frozen=True, gc=False):
    """An actor's part in a Python object that some actor waits on."""

    key: str
    role: ObjectRole
    action: Action | None = None
    frame: int | None = None
    line: int | None = None
    source: str | None = None
    function: str | None = None  # that does the action


class Task(Struct, frozen=True, gc=False):
    """What makes a `Thread` a task of asyncio or trio, or a greenlet."""

    key: str
    loop: int | None = None  # the id of the thread that runs its loop
    is_main: bool = False  # its loop runs until it is done
    unlisted: int = 0  # how many more tasks have its stack, and were left out
    position: int = 0  # a digest that changes when it moves; 0 if it is not known
    # What a pasted one's header says.
    awaits_task: str | None = None  # by its name
    awaits_gather: bool = False
    is_gathered: bool = False


class Acquisition(Struct, frozen=True, gc=False):
    """What a stack from the past did, as ThreadSanitizer reports it. Nobody waits there."""

    lock: str
    holding: str | None = None


class Predicted(Struct, frozen=True, gc=False):
    """What marks a thread of a hang that an audit predicts. It asked for that lock, and got it."""

    test: str | None = None  # that pytest was running
    assumption: Assumption | None = None  # what the run did not show, and the hang needs
    taken_through: Frame | None = None  # the helper that took the lock which it holds, and returned
    also_held_in: tuple[Frame, ...] = ()  # where else a handler or a finaliser could interrupt
    has_guessed_callers: bool = False


class Thread(Struct, frozen=True, gc=False):
    tid: int | None = None
    number: int | None = None  # the debugger's
    name: str | None = None
    pthread: int | None = None
    frames: Sequence[Frame] = ()
    signal: str | None = None
    gil: Literal["holds", "waits"] | None = None
    activity: Literal["running", "asleep"] | None = None
    top_missing: bool = False
    samples: int = 1  # how many dumps, taken at different times, show it
    earlier: Sequence[Frame] = ()  # an earlier sample that differs from `frames`
    reading: Reading | None = None
    steady_frames: int = 0  # of a running thread: the outer frames that never changed
    mentions: tuple[int, ...] = ()  # contended locks that its stack or registers point to
    hits: int = 0  # in an audit: how often this place was reached
    locks: tuple[LockUse, ...] = ()  # read only where a finding or a lead is about a lock
    task: Task | None = None
    awaits: Awaited | None = None
    uses: tuple[ObjectUse, ...] = ()
    reach_known: bool = False  # a hint: `uses` covers all that its Python code can reach
    unmoved_for: float = 0  # seconds for which two captures, or the kernel, found it as it is
    request: Request | None = None
    query: Query | None = None
    in_task: bool = False  # it runs a task or a greenlet, so the others of its loop cannot run
    is_overdue: bool = False  # a timeout took this stack, in the middle of a request or a test
    acquisition: Acquisition | None = None
    predicted: Predicted | None = None
    collective: Collective | None = None
    handling: Raised | None = None  # read in ranks alone
    branch: Branch | None = None

    @property
    def is_busy(self) -> bool:
        return self.reading is not None and self.reading.busy

    @property
    def request_key(self) -> str | None:
        return self.request.key if self.request else None


class PrintedOwner(Struct, frozen=True):
    """A mutex's `__owner`, printed in a debugger session."""

    tid: int
    address: int | None = None
    expression: str | None = None
    selected: int | None = None  # the id of the debugger's current thread, whose frame gave it


class Package(Struct, frozen=True):
    """An installed distribution, as its metadata gives it."""

    top_level: str  # the folder or the module that it has in site-packages
    name: str
    version: str


class Process(Struct, frozen=True):
    pid: int | None = None
    threads: tuple[Thread, ...] = ()
    origin: Origin = "dump"
    input: str | None = None
    tools: tuple[str, ...] = ()
    command: str | None = None
    host: str | None = None
    rank: int | None = None
    world_size: int | None = None
    parent: int | None = None
    complete: bool = False  # every thread is here
    forked: bool = False  # forked, and has not called exec
    stopped: bool = False
    handlers: tuple[str, ...] = ()  # signals that it catches and could act on
    pause_ms: float | None = None  # the longest that any thread was stopped
    owners: tuple[PrintedOwner, ...] = ()
    caught: tuple[str, ...] = ()  # `handlers`, and those whose handler usually ends the program
    unread: tuple[str, ...] = ()  # what could not be read of it or of its children, in words
    deaths: tuple[str, ...] = ()  # its threads, tasks and children that have ended, in words
    handler_uses: tuple[ObjectUse, ...] | None = None  # a hint: what its signal handlers reach
    task_raised: bool = False  # one of the `deaths` is of a task or a future that raised
    python_version: str | None = None
    packages: tuple[Package, ...] = ()  # on its stacks; read only for a finding or a lead
    process_groups: tuple[ProcessGroup, ...] = ()  # those with the oldest pending call first
    logged: tuple[str, ...] = ()  # what a job's log says befell this rank, in our own words


class Snapshot(Struct, frozen=True):
    processes: tuple[Process, ...] = ()
    messages: tuple[str, ...] = ()  # log lines that the catalogue knows
    unreadable: tuple[str, ...] = ()  # the first few
    unreadable_count: int = 0
    warnings: tuple[str, ...] = ()
