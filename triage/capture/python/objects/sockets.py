"""Finds the descriptor beneath a socket or a transport."""

from triage.capture.python.objects.primitives import descriptor_of
from triage.capture.python.vm.heap import Heap

_WRAPPED = ("_sock", "_ssl_protocol._transport")
_PSEUDO_SOCKETS_FD = 20  # uvloop's has a vtable, and then the ints family, type, proto and fd


def descriptor_behind(heap: Heap, stream: int) -> int | None:
    for _ in range(3):
        if heap.is_a(stream, "_socket.socket"):
            descriptor = descriptor_of(heap, stream)
            return descriptor if descriptor is not None and descriptor >= 0 else None
        if heap.is_a(stream, "uvloop.loop.UVBaseTransport"):  # it keeps the one that it gave out
            kept = (
                each for each in heap.fields(stream) if heap.is_a(each, "uvloop.loop.PseudoSocket")
            )
            return next((heap.memory.u32(k + heap.header + _PSEUDO_SOCKETS_FD) for k in kept), None)
        stream = next(filter(None, (heap.get(stream, path) for path in _WRAPPED)), 0)
    return None
