"""What a package's file can tell the reader. Functions are listed by their short names."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import Awaited


class Served(NamedTuple):
    """A request or a job, as one frame shows it."""

    name: str
    identity: object  # what tells it from the next one; of a job, its id
    clients_port: int | None = None
    descriptor: int | None = None  # of its connection, in place of that port
    age: float | None = None
    is_job: bool = False
    is_stream: bool = False
    has_time_limit: bool = False


class OnObject(NamedTuple):
    subject: int
    awaited: Awaited
    attempt: object = None  # if the package polls: what stays the same until a new wait begins


class OnPool(NamedTuple):
    pool: int
    capacity: int | None
    label: str = "connection pool"


class OnSocket(NamedTuple):
    descriptor: int | None


class Loan(NamedTuple):
    """One of a pool's connections or permits, which is lent."""

    pool: int
    item: int


class Session(NamedTuple):
    """A connection to a database."""

    database: str
    descriptor: int
    is_busy: bool
    in_transaction: bool
    backend: int | None = None
    statement: str | None = None
    has_timeout: bool = False


class HeldLock(NamedTuple):
    key: str
    expires: bool


class Worker(NamedTuple):
    """A frame that is on the stack of every worker of a pool, whether it is busy or idle."""

    pool: str  # a key


class Running(NamedTuple):
    future: int  # the actor is to complete it


class Result(NamedTuple):
    job: str  # the key of a job whose result the actor can ask for


class Coroutine(NamedTuple):
    """A suspended task or greenlet."""

    address: int
    frames: list[PyFrame]  # innermost first
    name: str


class Loop(NamedTuple):
    """An event loop other than asyncio's."""

    address: int
    tid: int
    suspended: list[Coroutine]
    main: int  # the task that the loop runs until
    in_task: bool  # its thread is running one of them
    read_wait: Callable[[int, ActorSample], None]  # of the task at that address


Wait = OnObject | OnPool | OnSocket
Claim = Loan | Session | HeldLock | Worker | Running | Result
Threads = Mapping[int, ActorSample]


@dataclass(frozen=True)
class Package:
    module: str  # the target has imported it, and its folder has the functions below
    requests: Mapping[str, Callable[[View, PyFrame], Served | None]] = field(default_factory=dict)
    # The outermost frame that gives a wait counts. It may refine the one that was read so far.
    waits: Mapping[str, Callable[[View, PyFrame, ActorSample], Wait | None]] = field(
        default_factory=dict
    )
    # What an actor has while it is in a function, and while it has an object of a type in hand.
    frame_claims: Mapping[str, Callable[[View, PyFrame], Iterable[Claim]]] = field(
        default_factory=dict
    )
    object_claims: Mapping[str, Callable[[View, int], Iterable[Claim]]] = field(
        default_factory=dict
    )
    # For a type: the attributes that lead to what it wraps, or a function that finds that.
    wrappers: Mapping[str, tuple[str, ...] | Callable[[View, int], Iterable[int]]] = field(
        default_factory=dict
    )
    leases: tuple[str, ...] = ()  # types whose objects each belong to one borrower
    statements: Mapping[str, str] = field(default_factory=dict)  # a function's variable with SQL
    loops: Callable[[View, Threads], Iterable[Loop]] | None = None


def calls(seen: ActorSample, frame: PyFrame, *functions: str) -> bool:
    """Whether the frame is now in a call of one of these."""
    index = seen.frames.index(frame)
    return index > 0 and seen.frames[index - 1].code.short_name in functions
