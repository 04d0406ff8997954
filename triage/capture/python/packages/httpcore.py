"""httpcore's pools, which httpx uses."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Loan, OnPool, Package, Wait, calls
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    capacity = view.heap.integer(view.heap.get(frame.self, "_max_connections"))
    return OnPool(frame.self, capacity) if calls(seen, frame, "wait_for_connection") else None


def _in_use(view: View, frame: PyFrame) -> Iterator[Claim]:
    request = frame.variables.get("pool_request") or frame.variables.get("status", 0)
    if connection := view.heap.get(request, "connection"):
        yield Loan(frame.self, connection)


def _of_stream(view: View, stream: int) -> Iterator[Claim]:
    heap = view.heap
    connection = heap.get(
        heap.get(stream, "_pool_request") or heap.get(stream, "_status"), "connection"
    )
    if connection and not heap.integer(heap.get(stream, "_closed")):
        yield Loan(heap.get(stream, "_pool"), connection)


PACKAGE = Package(
    "httpcore",
    waits={"handle_request": _dry, "handle_async_request": _dry},
    frame_claims={"handle_request": _in_use, "handle_async_request": _in_use},
    object_claims=dict.fromkeys(
        ("httpcore.PoolByteStream", "httpcore.ConnectionPoolByteStream"), _of_stream
    ),
    wrappers={"httpx.Response": ("stream._stream._httpcore_stream",)},
    leases=("httpx.Response",),
)
