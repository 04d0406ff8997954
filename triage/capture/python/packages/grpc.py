"""The calls that gRPC's threaded server runs."""

from triage.capture.python.packages.package import Package, Served
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame


def _call(view: View, frame: PyFrame) -> Served:
    heap = view.heap
    method = heap.method_name(frame.variables.get("behavior", 0)) or "a method"
    is_stream = frame.code.short_name == "_stream_response_in_pool"
    # A call's request that is still to come is read through an iterator.
    is_stream |= heap.is_a(frame.variables.get("argument", 0), "grpc._RequestIterator")
    return Served(f"gRPC {method}", frame.variables.get("rpc_event"), is_stream=is_stream)


PACKAGE = Package(
    "grpc", requests={"_unary_response_in_pool": _call, "_stream_response_in_pool": _call}
)
