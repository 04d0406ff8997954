"""The locks and permits that a thread or a task holds, each with the line that took it."""

from collections.abc import Iterator, Sequence

from triage.capture.python.objects import primitives
from triage.capture.python.objects.naming import evaluated
from triage.capture.python.view import View
from triage.capture.python.vm import layouts
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import DATABASE, ObjectRole, ObjectUse
from triage.sourcefile import source_line

_DEEPEST_WRAPPER = 4
_EXITS = ("__exit__", "__aexit__")

Hold = tuple[int, ObjectRole, int]  # the lock, how sure the hold is, and the line


def holds(view: View, frames: Sequence[PyFrame]) -> list[ObjectUse]:
    """Outermost first."""
    heap, found = view.heap, []
    given_up = {
        primitives.lock_behind(heap, frame.self)
        for frame in view.library_call(frames)
        if frame.code.short_name in ("wait", "_acquire_restore")
    }
    juggled: set[str] = set()
    for index, frame in enumerate(view.since_fork(frames)):
        # Code inside the block may let go of the lock for a while.
        juggled |= set() if view.is_standard(frame) else frame.code.names & {"release"}
        for lock, role, line in _of_frame(view, frame, 0):
            key = primitives.key_of(view, lock)
            if key and lock not in given_up and primitives.is_locked(heap, lock):
                role = "doubted" if role == "holds" and juggled else role
                source = source_line(view.surroundings.source_path(frame.code.file), line)
                found.append(ObjectUse(key, role, "release", index, line, source))
    return [*found[::-1], *_connections(view, frames)]


def _connections(view: View, frames: Sequence[PyFrame]) -> Iterator[ObjectUse]:
    """SQLite connections, outermost first. Which has a transaction open cannot be read."""
    heap = view.heap
    for index, frame in reversed(list(enumerate(view.since_fork(frames)))):
        if view.is_standard(frame) or not view.interpreter.module("_sqlite3"):
            continue
        lines = {entered.manager: entered.line for entered in frame.entered}
        named = (
            obj for name, obj in heap.attributes(frame.self).items() if name in frame.code.names
        )
        for obj in dict.fromkeys([*lines, *frame.variables.values(), *named]):
            if heap.is_a(obj, "sqlite3.Connection"):
                line, path = lines.get(obj), view.surroundings.source_path(frame.code.file)
                source = source_line(path, line) if line else None
                yield ObjectUse(DATABASE + view.key(obj), "doubted", None, index, line, source)


def recorded_owner(view: View, lock: int) -> int | None:
    """The pthread_t that an RLock, or this process's side of a multiprocessing lock, records."""
    heap = view.heap
    is_shared = heap.is_a(lock, primitives.SEMLOCK) and not primitives.is_semaphore(heap, lock)
    if is_shared and heap.memory.unpack("i", lock + heap.header + layouts.LOCK_COUNT)[0] <= 0:
        return None
    records = (is_shared or heap.is_a(lock, "_thread.RLock")) and primitives.is_locked(heap, lock)
    return (heap.field(lock, layouts.LOCK_OWNER) or None) if records else None


def _of_frame(view: View, frame: PyFrame, depth: int) -> Iterator[Hold]:
    for manager, line, _ in frame.entered:
        yield from ((lock, role, line) for lock, role in _behind(view, manager, depth))
    if not view.is_standard(frame):
        yield from _of_generators(view, frame, depth)
        for path, line, paired in view.sources.acquisitions(frame.code, frame.line):
            if lock := primitives.lock_behind(view.heap, evaluated(frame, path)):
                yield lock, "took" if paired else "doubted", line


def _of_generators(view: View, frame: PyFrame, depth: int) -> Iterator[Hold]:
    """A generator that has yielded inside `with` holds on while the loop over it runs."""
    if depth or not (loops := view.sources.loops_around(frame.code, frame.line)):
        return
    # Each loop and each `with` keeps a slot or two. Those above may be stale.
    for slot in frame.stack[: 2 * (len(loops) + len(frame.entered))]:
        inner = view.frames.of_generator(slot)
        if inner and not view.heap.is_a(slot, "coroutine"):
            for lock, role, _ in _of_frame(view, inner, depth + 1):
                yield lock, "took" if role == "holds" else role, loops[0]


def _behind(view: View, manager: int, depth: int) -> Iterator[tuple[int, ObjectRole]]:
    heap = view.heap
    if lock := primitives.lock_behind(heap, manager):
        yield lock, "holds"
    elif depth >= _DEEPEST_WRAPPER:
        return
    elif heap.is_a(manager, "contextlib._GeneratorContextManagerBase"):
        if frame := view.frames.of_generator(heap.get(manager, "gen")):
            yield from ((lock, role) for lock, role, _ in _of_frame(view, frame, depth + 1))
    elif heap.is_a(manager, "contextlib._BaseExitStack"):
        for entry in heap.items(heap.get(manager, "_exit_callbacks"), 100):
            for callback in heap.items(entry)[1:]:
                yield from _behind(view, heap.bound_to(callback), depth + 1)
    else:
        yield from _released_on_exit(view, manager, depth)


def _released_on_exit(view: View, manager: int, depth: int) -> Iterator[tuple[int, ObjectRole]]:
    """Of a class of the program's, whose `__exit__` releases a lock that it has."""
    heap = view.heap
    methods = heap.class_attributes(heap.type_of(manager))

    def names_in(functions: Sequence[str]) -> set[str]:
        codes = (view.frames.code(heap.code_of(methods.get(name, 0))) for name in functions)
        return {name for code in codes if code for name in code.names}

    names = names_in(_EXITS)
    names |= names_in(list(names))
    if names.isdisjoint({"release", *_EXITS}):
        return
    parts = [value for name, value in heap.attributes(manager).items() if name in names]
    locks = list(dict.fromkeys(filter(None, (primitives.lock_behind(heap, p) for p in parts))))
    yield from ((lock, "took" if len(locks) == 1 else "doubted") for lock in locks)
    for part in () if locks else parts:
        yield from _behind(view, part, depth + 1)
