"""SQLAlchemy's pools, and the way from a session to its driver's connection."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Loan, OnPool, Package, Wait, calls
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame

_LEASE = "sqlalchemy._ConnectionFairy"


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    heap, pool = view.heap, frame.self
    size, overflow = (heap.integer(heap.get(pool, n)) for n in ("_pool.maxsize", "_max_overflow"))
    return OnPool(pool, (size or 0) + (overflow or 0)) if calls(seen, frame, "get") else None


def _lent(view: View, lease: int) -> Iterator[Claim]:
    if record := view.heap.get(lease, "_connection_record"):
        yield Loan(view.heap.get(lease, "_pool"), record)


def _connections(view: View, session: int) -> Iterator[int]:
    """Its transaction maps each engine to a tuple that begins with the connection."""
    heap = view.heap
    for _, entry in heap.pairs(heap.get(session, "_transaction._connections")):
        yield from heap.items(entry, 1)


PACKAGE = Package(
    "sqlalchemy",
    waits={"_do_get": _dry},
    object_claims={_LEASE: _lent},
    wrappers={
        "sqlalchemy.AsyncSession": ("sync_session",),
        "sqlalchemy.AsyncSessionTransaction": ("session",),
        "sqlalchemy._AsyncSessionContextManager": ("async_session",),
        "sqlalchemy.AsyncConnection": ("sync_connection",),
        "sqlalchemy.SessionTransaction": ("session",),
        "sqlalchemy.Session": _connections,
        "sqlalchemy.Transaction": ("connection",),
        "sqlalchemy._trans_ctx": ("conn",),  # of `engine.begin()`, up to 1.4
        "sqlalchemy.Connection": ("_dbapi_connection",),
        _LEASE: ("dbapi_connection",),
        "sqlalchemy.AdaptedConnection": ("_connection",),
    },
    leases=(_LEASE,),
    statements=dict.fromkeys(("do_execute", "do_executemany"), "statement"),
)
