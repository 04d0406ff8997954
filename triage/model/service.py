"""The requests and jobs of a service, and its statements to databases."""

from msgspec import Struct

JOB = "job "  # how the key of a job begins, both as a Request and as what is awaited
SOME_DATABASE = "its database"  # of a Query that only frames show


class Request(Struct, frozen=True, gc=False):
    """The request or the job that an actor works on."""

    name: str  # `POST /invoices/7`, with no query; or a job's function
    key: str  # the same for every actor that works on it, and for no later request
    age: float | None = None  # in seconds
    connection: str | None = None  # the socket that it came on, as an ObjectUse names it
    port: int | None = None  # of that socket, on this side
    is_job: bool = False
    is_stream: bool = False  # its response has begun, or it is a websocket
    has_time_limit: bool = False  # its queue will interrupt it
    is_new: bool = False  # it has begun since an earlier capture


class Blocker(Struct, frozen=True, gc=False):
    """A database session that has a lock which a statement needs, and waits for none itself."""

    backend: int  # its pid
    state: str  # `idle in transaction`
    connection: str | None = None  # the client's socket, as an ObjectUse names it
    clients: tuple[int, ...] = ()  # the processes that have that socket
    may_end: bool = False  # it runs a statement, or the database will time it out


class Query(Struct, frozen=True, gc=False):
    """A statement whose answer an actor waits for."""

    database: str  # the product
    connection: str  # the socket, as an ObjectUse names it
    statement: str | None = None  # without its values
    backend: int | None = None  # the pid of its session, as the database knows it
    waits_for_lock: bool | None = None  # None: the database's side could not be read
    blockers: tuple[Blocker, ...] = ()
