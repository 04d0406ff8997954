"""redis-py's locks and blocking pools, with or without asyncio."""

from collections.abc import Iterator

from triage.capture.python.packages.package import (
    Claim,
    HeldLock,
    Loan,
    OnObject,
    OnPool,
    Package,
    Wait,
    calls,
)
from triage.capture.python.view import ActorSample, View, digest
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import SHARED, Awaited

_LOCK = "redis.Lock"


def _key(view: View, lock: int) -> str:
    """Locks with one name on one server are the same lock, in any process."""
    heap = view.heap
    settings = heap.namespace(heap.get(lock, "redis.connection_pool.connection_kwargs"))
    parts = (*(settings.get(n, 0) for n in ("host", "port", "path", "db")), heap.get(lock, "name"))
    values = (
        heap.text(part) or heap.integer(part) or heap.data(part).decode("latin-1") for part in parts
    )
    return f"{SHARED}redis {digest(*values):x}"


def _polled_lock(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    heap, variables = view.heap, frame.variables
    if not (heap.is_a(frame.self, _LOCK) and heap.integer(variables.get("blocking", 0))):
        return None
    timeout = heap.number(variables.get("blocking_timeout", 0))
    awaited = Awaited(
        "database-lock",
        _key(view, frame.self),
        "lock in Redis",
        "release",
        timed=timeout is not None,
        timeout=timeout,
        sharers=view.surroundings.family,
        external=True,
    )
    return OnObject(frame.self, awaited, attempt=heap.data(variables.get("token", 0)))


def _held(view: View, lock: int) -> Iterator[Claim]:
    if view.heap.get(lock, "local.token"):
        yield HeldLock(_key(view, lock), expires=bool(view.heap.get(lock, "timeout")))


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    capacity = view.heap.integer(view.heap.get(frame.self, "max_connections"))
    return OnPool(frame.self, capacity) if calls(seen, frame, "get", "wait_for") else None


def _pinned(view: View, client: int) -> Iterator[Claim]:
    """A pipeline that watches a key keeps one connection, and so does a subscriber."""
    if connection := view.heap.get(client, "connection"):
        yield Loan(view.heap.get(client, "connection_pool"), connection)


def _in_use(view: View, frame: PyFrame) -> Iterator[Claim]:
    if connection := view.heap.some(frame.variables.get("conn", 0)):
        yield Loan(view.heap.get(frame.self, "connection_pool"), connection)


PACKAGE = Package(
    "redis",
    waits={"acquire": _polled_lock, "get_connection": _dry},
    frame_claims=dict.fromkeys(("execute_command", "_execute_command", "execute"), _in_use),
    object_claims={_LOCK: _held, "redis.Pipeline": _pinned, "redis.PubSub": _pinned},
    leases=("redis.Pipeline", "redis.PubSub"),
)
