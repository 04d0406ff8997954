"""Futures of asyncio and of concurrent.futures, whether they are written in C or in Python."""

from collections.abc import Iterator

from triage.capture.python.objects.primitives import THREAD_FUTURE
from triage.capture.python.vm import layouts
from triage.capture.python.vm.heap import Heap

_NATIVE = "_asyncio.Future"
_MOST_CALLBACKS = 64


def native_layout(heap: Heap, future: int) -> layouts.Objects | None:
    """Up to 3.10.5 a future was laid out as in 3.9, which its type shows."""
    is_as_in_3_9 = heap.type_of(future).weak_list == heap.header + layouts.FUTURE_WEAK_LIST_3_9
    return layouts.LAYOUTS[9 if heap.version == 10 and is_as_in_3_9 else heap.version].objects


def is_pending(heap: Heap, future: int) -> bool:
    if heap.is_a(future, _NATIVE) and (layout := native_layout(heap, future)):
        return heap.memory.u32(future + heap.header + layout.future_state) == 0
    return heap.text(heap.get(future, "_state")) in (None, "PENDING", "RUNNING")


def loop_of(heap: Heap, future: int) -> int:
    is_native = heap.is_a(future, _NATIVE)
    return heap.field(future, layouts.FUTURE_LOOP) if is_native else heap.get(future, "_loop")


def failure_of(heap: Heap, future: int) -> str | None:
    """The type of the exception that it ended with. Its text may hold secrets."""
    is_native = heap.is_a(future, _NATIVE)
    at = layouts.FUTURE_EXCEPTION
    error = heap.some(heap.field(future, at)) if is_native else heap.get(future, "_exception")
    return heap.type_of(error).name.rpartition(".")[2] or None


def callbacks_of(heap: Heap, future: int) -> list[int]:
    if heap.is_a(future, THREAD_FUTURE):
        return list(heap.items(heap.get(future, "_done_callbacks"), _MOST_CALLBACKS))
    if heap.is_a(future, _NATIVE):
        first = [heap.field(future, layouts.FUTURE_CALLBACK)]
        more = heap.field(future, layouts.FUTURE_CALLBACKS)
    else:
        first, more = [], heap.get(future, "_callbacks")
    pairs = heap.items(more, _MOST_CALLBACKS)  # each with its context
    return list(filter(None, [*first, *(each for pair in pairs for each in heap.items(pair, 1))]))


def enclosed(heap: Heap, function: int) -> list[int]:
    return [heap.field(cell) for cell in heap.items(heap.member(function, "__closure__"))]


def chained(heap: Heap, future: int, *types: str) -> Iterator[int]:
    """asyncio ties two futures together with callbacks that enclose both."""
    for callback in callbacks_of(heap, future):
        if heap.method_name(callback) in ("_call_check_cancel", "_outer_done_callback"):
            others = (each for each in enclosed(heap, callback) if each != future)
            yield from (each for each in others if heap.is_a(each, *types))
