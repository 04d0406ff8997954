"""The locks and permits that a thread or a task holds, each with the line that took it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from triage.capture.python.objects import primitives
from triage.capture.python.view import View
from triage.capture.python.vm import layouts
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import DATABASE, ObjectRole, ObjectUse
from triage.sourcefile import source_line

_DEEPEST_WRAPPER = 4
_LETTING_GO = {"release", "acquire"}
_EXITS = ("__exit__", "__aexit__")


class Hold(NamedTuple):
    lock: int
    role: ObjectRole  # how sure it is
    line: int


Guess = Callable[[PyFrame], Iterable[Hold]]  # what else one of the program's frames may hold


def holds(view: View, frames: Sequence[PyFrame], guess: Guess | None = None) -> list[ObjectUse]:
    """Returns the outermost first."""
    heap, found = view.heap, []
    given_up = {
        primitives.lock_behind(heap, frame.self)
        for frame in takewhile(view.is_primitive, frames)
        if frame.code.short_name in ("wait", "_acquire_restore")
    }
    verbs: set[str] = set()
    for index, frame in enumerate(view.since_fork(frames)):
        # Code inside the block may let go of the lock for a while, and then has to take it back.
        verbs |= set() if view.is_primitive(frame) else frame.code.names & _LETTING_GO
        for lock, role, line in holds_of_frame(view, frame, guess):
            key = primitives.key_of(view, lock)
            if key and lock not in given_up and primitives.is_locked(heap, lock):
                role = "doubted" if role == "holds" and verbs == _LETTING_GO else role
                source = view.source_line(frame, line)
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
                line, path = lines.get(obj), view.surroundings.sources.path(frame.code.file)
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


def holds_of_frame(
    view: View, frame: PyFrame, guess: Guess | None = None, depth: int = 0
) -> Iterator[Hold]:
    for manager, line, _ in frame.entered:
        yield from (Hold(lock, role, line) for lock, role in _behind(view, manager, guess, depth))
    if guess and not view.is_standard(frame):
        yield from guess(frame)


def _behind(
    view: View, manager: int, guess: Guess | None, depth: int
) -> Iterator[tuple[int, ObjectRole]]:
    heap = view.heap
    if lock := primitives.lock_behind(heap, manager):
        yield lock, "holds"
    elif depth >= _DEEPEST_WRAPPER:
        return
    elif heap.is_a(manager, "contextlib._GeneratorContextManagerBase"):
        if frame := view.frames.of_generator(heap.get(manager, "gen")):
            yield from (hold[:2] for hold in holds_of_frame(view, frame, guess, depth + 1))
    elif heap.is_a(manager, "contextlib._BaseExitStack"):
        for entry in heap.items(heap.get(manager, "_exit_callbacks"), 100):
            for callback in heap.items(entry)[1:]:
                yield from _behind(view, heap.bound_to(callback), guess, depth + 1)
    else:
        yield from _released_on_exit(view, manager, guess, depth)


def _released_on_exit(
    view: View, manager: int, guess: Guess | None, depth: int
) -> Iterator[tuple[int, ObjectRole]]:
    """A class of the program's may have a lock that its `__exit__` releases."""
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
        yield from _behind(view, part, guess, depth + 1)
