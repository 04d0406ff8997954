"""Whether only a waiter has the lock or the future that it sleeps on, so that none can wake it.

This is the collector's trial deletion, on what the waiter's own frames reach: an object with more
references than we can count is shared, and so is all that it reaches. To miss a reference is safe,
and to invent one is not.
"""

from collections import Counter, deque
from collections.abc import Sequence

from triage.capture.python.vm.frames import PyFrame
from triage.capture.python.vm.heap import Heap

_MOST_OBJECTS, _MOST_ITEMS = 500, 100
_BORROWED = 3  # from 3.14, tags on a slot whose reference is not counted


def is_private_to_thread(heap: Heap, lock: int, frames: Sequence[PyFrame]) -> bool:
    roots = [
        each
        for callee, frame in zip([None, *frames], frames, strict=False)
        for each in (*_certain_slots(frame), *_self_of_call(frame, callee))
    ]
    # The `self` of acquire. From 3.14 it may be borrowed, and a stale slot would pass for it.
    if heap.version < 14 and lock in frames[0].tagged_slots[len(frames[0].code.variables) :]:
        roots.append(lock)
    return _is_private(heap, lock, roots)


def is_private_to_task(heap: Heap, future: int, frames: Sequence[PyFrame]) -> bool:
    """A suspended frame's stack has an exact top. The task itself has the future, too."""
    slots = (s for f in frames for s in f.tagged_slots[: len(f.code.variables) + max(f.depth, 0)])
    return _is_private(heap, future, [future, *(s for s in slots if s and not s & _BORROWED)])


def _certain_slots(frame: PyFrame) -> list[int]:
    variables = len(frame.code.variables)
    indexes = [*range(variables), *(variables + entered.slot for entered in frame.entered)]
    slots = (frame.tagged_slots[index] for index in indexes if index < len(frame.tagged_slots))
    return [slot for slot in slots if slot and not slot & _BORROWED]


def _self_of_call(frame: PyFrame, callee: PyFrame | None) -> list[int]:
    """Before 3.11 a caller keeps its own reference, beside the method."""
    heap = frame.heap
    if heap.version >= 11 or callee is None or not callee.tagged_slots:
        return []
    pairs = zip(frame.stack, frame.stack[1:], strict=False)
    selves = (obj for method, obj in pairs if heap.code_of(method) == callee.code.address)
    return [obj for obj in selves if obj == callee.tagged_slots[0]][:1]


def _is_private(heap: Heap, target: int, roots: list[int]) -> bool:
    counted, pending = Counter(roots), deque(roots)
    references: dict[int, list[int]] = {}
    while pending and len(references) < _MOST_OBJECTS:
        if (obj := pending.popleft()) and obj not in references:
            references[obj] = _references(heap, obj)
            counted.update(references[obj])
            pending += references[obj]
    shared = [o for o in references if heap.reference_count(o) != counted[o] or _is_weak(heap, o)]
    reached = set(shared)
    while shared:
        fresh = set(references.get(shared.pop(), ())) - reached
        reached |= fresh
        shared += fresh
    return target in references and target not in reached


def _is_weak(heap: Heap, obj: int) -> bool:
    offset = heap.type_of(obj).weak_list
    return bool(offset and heap.word(obj + offset))


def _references(heap: Heap, obj: int) -> list[int]:
    kind = heap.type_of(obj)
    if kind.name in ("cell", "_asyncio.FutureIter"):
        return [heap.field(obj)]
    if target := heap.bound_to(obj):
        return [target]
    if kind.name == "dict":
        return [value for _, value in heap.pairs(obj, _MOST_ITEMS)]
    if kind.is_native or heap.is_a(obj, "type"):
        return list(heap.items(obj, _MOST_ITEMS))
    namespace = heap.instance_dict(obj)
    return [namespace] if namespace else list(heap.attributes(obj).values())
