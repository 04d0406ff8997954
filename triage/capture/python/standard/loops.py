"""An event loop's timers, sockets and queued callbacks. uvloop shows none of them."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

from triage.capture.python.standard.futures import enclosed
from triage.capture.python.vm.heap import Heap

LOOP = "asyncio.events.AbstractEventLoop"
_READABLE_LOOP = "asyncio.base_events.BaseEventLoop"
_MOST_HANDLES, _MOST_ARGUMENTS = 2000, 16


def is_readable(heap: Heap, loop: int) -> bool:
    return heap.is_a(loop, _READABLE_LOOP)


def is_running(heap: Heap, loop: int) -> bool:
    return not is_readable(heap, loop) or bool(heap.get(loop, "_thread_id"))


def callbacks_in(heap: Heap, loop: int) -> list[int]:
    """The handles that it will call by itself or when a descriptor is ready, and their arguments.

    Those are read now, since a handle that has run frees their tuple.
    """
    events = Events(heap, loop)
    handles = [*events.ready, *events.timers, *(handle for _, handle in events.watched)]
    arguments = (heap.items(heap.get(handle, "_args"), _MOST_ARGUMENTS) for handle in handles)
    return [*handles, *chain.from_iterable(arguments)]


class Events:
    def __init__(self, heap: Heap, loop: int) -> None:
        self._heap, self.loop = heap, loop

    @cached_property
    def is_whole(self) -> bool:
        sizes = ("_ready", "_scheduled", "_selector._fd_to_key")
        lengths = (self._heap.length(self._heap.get(self.loop, each)) for each in sizes)
        return is_readable(self._heap, self.loop) and max(lengths) <= _MOST_HANDLES

    @cached_property
    def ready(self) -> list[int]:
        return self._live("_ready")

    @cached_property
    def timers(self) -> list[int]:
        return self._live("_scheduled")

    @cached_property
    def watched(self) -> list[tuple[int, int]]:
        """Lists each descriptor with the handle for reading it, and with that for writing it."""
        heap, found = self._heap, []
        for _, key in heap.pairs(heap.get(self.loop, "_selector._fd_to_key"), _MOST_HANDLES):
            _, descriptor, _, handles = (*heap.items(key), 0, 0, 0, 0)[:4]  # a SelectorKey
            for handle in filter(heap.some, heap.items(handles)):
                found.append((heap.integer(descriptor) or 0, handle))
        return found

    @cached_property
    def signal_handles(self) -> list[int]:
        handlers = self._heap.get(self.loop, "_signal_handlers")
        return [handle for _, handle in self._heap.pairs(handlers)]

    @cached_property
    def timed(self) -> set[int]:
        """The futures, tasks and timeouts that a timer will act on."""
        return {each for handle in self.timers for each in self.given(handle)}

    @cached_property
    def descriptor_for(self) -> dict[int, int]:
        """Maps a future or a transport to the descriptor that is watched for it."""
        return {each: number for number, handle in self.watched for each in self.given(handle)}

    def given(self, handle: int) -> Iterator[int]:
        heap = self._heap
        callback = heap.get(handle, "_callback")
        yield from heap.items(heap.get(handle, "_args"))
        if heap.is_a(callback, "functools.partial"):
            yield from heap.items(heap.get(callback, "args"))
            callback = heap.get(callback, "func")
        yield from filter(None, [heap.bound_to(callback), *enclosed(heap, callback)])

    def _live(self, attribute: str) -> list[int]:
        """Returns none where there are too many, since a part of them would decide nothing."""
        heap = self._heap
        queue = heap.get(self.loop, attribute)
        handles = heap.items(queue) if heap.length(queue) <= _MOST_HANDLES else ()
        return [handle for handle in handles if not heap.integer(heap.get(handle, "_cancelled"))]
