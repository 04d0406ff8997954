"""aiohttp: its server's requests, and its client's connections."""

from collections.abc import Iterator

from triage.capture.python.objects.sockets import descriptor_behind
from triage.capture.python.packages.package import (
    Claim,
    Loan,
    OnPool,
    OnSocket,
    Package,
    Served,
    Wait,
)
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame


def _request(view: View, frame: PyFrame) -> Served | None:
    heap = view.heap
    request = frame.variables.get("request", 0)
    method = heap.text(heap.get(request, "_method"))
    # yarl has kept a URL's parts in a tuple, and then in attributes.
    parts = heap.items(heap.get(request, "_rel_url._val"))
    path = heap.text(heap.get(request, "_rel_url._path") or (parts[2] if parts[2:] else 0))
    if not (method and path):
        return None
    writer = heap.get(request, "_payload_writer")
    has_written = heap.integer(heap.get(writer, "output_size"))
    return Served(
        f"{method} {path}",
        (request, heap.integer(heap.get(frame.self, "_request_count"))),
        descriptor=descriptor_behind(heap, heap.get(frame.self, "transport")),
        is_stream=bool(has_written or heap.get(writer, "_headers_buf")),
    )


def _answer(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    """A client waits for a response's head in its protocol, and for the body in a reader."""
    heap = view.heap
    protocol = heap.get(frame.self, "_protocol") or frame.self
    if frame is not seen.frames[0] or not heap.is_a(protocol, "aiohttp.ResponseHandler"):
        return None
    return OnSocket(descriptor_behind(heap, heap.get(protocol, "transport")))


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    """A connector's own frame awaits nothing but a free connection."""
    lent = view.heap.items(view.heap.get(frame.self, "_acquired"))
    return OnPool(frame.self, len(lent)) if lent and frame is seen.frames[0] else None


def _lent(view: View, connection: int) -> Iterator[Claim]:
    if protocol := view.heap.get(connection, "_protocol"):
        yield Loan(view.heap.get(connection, "_connector"), protocol)


PACKAGE = Package(
    "aiohttp",
    requests={"_handle_request": _request},
    waits={
        "read": _answer,
        "_wait": _answer,
        "connect": _dry,
        "_wait_for_available_connection": _dry,
    },
    object_claims={"aiohttp.Connection": _lent},
    wrappers={
        "aiohttp.ClientResponse": ("_connection",),
        "aiohttp._BaseRequestContextManager": ("_resp",),
    },
    leases=("aiohttp.Connection",),
)
