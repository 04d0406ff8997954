"""Lists objects by walking the garbage collector's lists, for types that nothing else lists."""

import struct
import time
from collections import defaultdict

from triage.capture.python.vm.heap import Heap

_SEARCHED_WORDS = 1200  # of a PyInterpreterState; its _gc_runtime_state lies among these
_NODE = struct.Struct("<Q16xQ")  # PyGC_Head._gc_next, and the ob_type of the object after it
_HEAD_SIZE, _FLAGS = 16, 3  # the low bits of a link are the collector's own
_PATIENCE, _TRIES = 5.0, 3  # seconds; a list that changes under us leads astray


def tracked_objects(heap: Heap, interpreter: int, *types: str) -> list[int] | None:
    """Returns None if the lists could not be walked. A free-threaded build has none."""
    heads = [] if heap.free_threaded else _heads(heap, interpreter)
    deadline = time.monotonic() + _PATIENCE
    found: list[int] = []
    for head in heads:
        walks = (_walk(heap, head, deadline) for _ in range(_TRIES))
        if (by_type := next((walk for walk in walks if walk is not None), None)) is None:
            return None
        for kind, objects in by_type.items():
            found += () if heap.as_type(kind).ancestry.isdisjoint(types) else objects
    return list(dict.fromkeys(found)) if heads else None


def _heads(heap: Heap, interpreter: int) -> list[int]:
    """Their offsets differ in each version, but a head's first node links back to it.

    The youngest generation comes first, since a collection moves objects on to the older ones.
    """
    heads = []
    for index, word in enumerate(heap.words(interpreter, _SEARCHED_WORDS)):
        head, first = interpreter + 8 * index, word & ~_FLAGS
        links_back = first and first != head and heap.word(first + 8) & ~_FLAGS == head
        if links_back and heap.type_of(first + _HEAD_SIZE).name:
            heads.append(head)
    return heads


def _walk(heap: Heap, head: int, deadline: float) -> dict[int, list[int]] | None:
    by_type: dict[int, list[int]] = defaultdict(list)
    node, read = heap.word(head) & ~_FLAGS, heap.memory.read
    while node != head:
        fields = read(node, _NODE.size)
        if len(fields) < _NODE.size or time.monotonic() > deadline:
            return None
        following, kind = _NODE.unpack(fields)
        by_type[kind].append(node + _HEAD_SIZE)
        node = following & ~_FLAGS
    return by_type
