"""asyncpg's connections and pools."""

from collections.abc import Iterator

from triage.capture.python.objects.primitives import LOOP_FUTURES
from triage.capture.python.objects.sockets import descriptor_behind
from triage.capture.python.packages.package import (
    Claim,
    Loan,
    OnPool,
    Package,
    Session,
    Wait,
    calls,
)
from triage.capture.python.standard.futures import is_pending
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame

_LEASE = "asyncpg.PoolConnectionProxy"


def _session(view: View, connection: int) -> Iterator[Claim]:
    """While a statement runs, the compiled protocol has a future for it, and perhaps a timer."""
    heap = view.heap
    descriptor = descriptor_behind(heap, heap.get(connection, "_transport"))
    fields = heap.fields(heap.get(connection, "_protocol"))
    if descriptor is not None:
        yield Session(
            "PostgreSQL",
            descriptor,
            is_busy=any(heap.is_a(f, *LOOP_FUTURES) and is_pending(heap, f) for f in fields),
            in_transaction=bool(heap.get(connection, "_top_xact")),
            has_timeout=any(heap.type_of(f).name.endswith("TimerHandle") for f in fields),
        )


def _lent(view: View, lease: int) -> Iterator[Claim]:
    heap = view.heap
    if heap.get(lease, "_con"):
        yield Loan(heap.get(lease, "_holder._pool"), heap.get(lease, "_holder"))


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    capacity = view.heap.integer(view.heap.get(frame.self, "_maxsize"))
    return OnPool(frame.self, capacity) if calls(seen, frame, "get") else None


PACKAGE = Package(
    "asyncpg",
    waits={"_acquire_impl": _dry},
    object_claims={"asyncpg.Connection": _session, _LEASE: _lent},
    wrappers={
        "asyncpg.PoolAcquireContext": ("connection",),
        "asyncpg.ConnectionResource": ("_connection",),
        _LEASE: ("_con",),
    },
    leases=(_LEASE,),
    statements=dict.fromkeys(("execute", "_execute", "_executemany"), "query"),
)
