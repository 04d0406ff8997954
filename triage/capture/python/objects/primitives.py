"""The objects that one actor waits on and another signals."""

from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple
from zlib import crc32

from triage.capture.elf.libc import EMPTY_SEMAPHORE
from triage.capture.python.view import View
from triage.capture.python.vm import layouts
from triage.capture.python.vm.heap import Heap
from triage.model.kinds import WaitKind
from triage.model.snapshot import SHARED, Action

Waits = Mapping[str, tuple[WaitKind, Action]]  # by method


class Primitive(NamedTuple):
    label: str
    actions: tuple[Action, ...]
    waits: Waits = MappingProxyType({})
    identity: str = ""  # the attribute that makes it the same object in every process


_LOCK: Waits = dict.fromkeys(("acquire", "__enter__", "__aenter__"), ("python-lock", "release"))
_SEMAPHORE: Waits = dict.fromkeys(_LOCK, ("semaphore", "release"))
_EVENT: Waits = {"wait": ("event", "set")}
_CONDITION: Waits = dict.fromkeys(("wait", "wait_for"), ("condition", "notify"))
_BARRIER: Waits = dict.fromkeys(("wait", "__aenter__"), ("barrier", "arrive"))
_QUEUE: Waits = {"get": ("item", "put"), "put": ("room", "get"), "join": ("future", "task_done")}
_FUTURE: Waits = dict.fromkeys(("result", "exception"), ("future", "resolve"))
_CHANNEL: Waits = {"receive": ("item", "put"), "send": ("room", "get")}
_LIMITER: Waits = {"acquire_on_behalf_of": ("permit", "release")}
_OF_QUEUE: tuple[Action, ...] = ("put", "get", "task_done")
_OF_STREAM: tuple[Action, ...] = ("put", "get")
_SHARED = "multiprocessing.synchronize"
_SLEEPERS = "_wait_semaphore._semlock"

LOCKS = ("_thread.lock", "_thread.RLock")
SEMLOCK, SIMPLE_QUEUE = "_multiprocessing.SemLock", "_queue.SimpleQueue"
CONNECTION, PROXY = (
    "multiprocessing.connection._ConnectionBase",
    "multiprocessing.managers.BaseProxy",
)
THREAD_FUTURE = "concurrent.futures._base.Future"
TASKS = ("_asyncio.Task", "asyncio.tasks.Task")
LOOP_FUTURES = ("_asyncio.Future", "asyncio.futures.Future")
GEVENTS_SEMAPHORE = "gevent._gevent_c_semaphore.Semaphore"
FILE_LOCK = "filelock.BaseFileLock"
FILES = ("_io.FileIO", "_socket.socket")

PRIMITIVES = {
    "_thread.lock": Primitive("Lock", ("release",), _LOCK),
    "_thread.RLock": Primitive("RLock", ("release",), _LOCK),
    "threading.Semaphore": Primitive("Semaphore", ("release",), _SEMAPHORE),
    "threading.Event": Primitive("Event", ("set",), _EVENT),
    "threading.Condition": Primitive("Condition", ("notify",), _CONDITION),
    "threading.Barrier": Primitive("Barrier", ("arrive",), _BARRIER),
    "queue.Queue": Primitive("Queue", _OF_QUEUE, _QUEUE),
    SIMPLE_QUEUE: Primitive("SimpleQueue", ("put",), _QUEUE),
    THREAD_FUTURE: Primitive("Future", ("resolve",), _FUTURE),
    "asyncio.locks.Lock": Primitive("asyncio.Lock", ("release",), _LOCK),
    "asyncio.locks.Semaphore": Primitive("asyncio.Semaphore", ("release",), _SEMAPHORE),
    "asyncio.locks.Event": Primitive("asyncio.Event", ("set",), _EVENT),
    "asyncio.locks.Condition": Primitive("asyncio.Condition", ("notify",), _CONDITION),
    "asyncio.locks.Barrier": Primitive("asyncio.Barrier", ("arrive",), _BARRIER),
    "asyncio.queues.Queue": Primitive("asyncio.Queue", _OF_QUEUE, _QUEUE),
    **dict.fromkeys(TASKS, Primitive("asyncio.Task", ("cancel",))),
    **dict.fromkeys(LOOP_FUTURES, Primitive("asyncio.Future", ("resolve",))),
    SEMLOCK: Primitive("multiprocessing.Lock", ("release",), _LOCK),
    f"{_SHARED}.SemLock": Primitive("multiprocessing.Lock", ("release",), {}, "_semlock"),
    f"{_SHARED}.Event": Primitive("multiprocessing.Event", ("set",), _EVENT, "_flag._semlock"),
    f"{_SHARED}.Condition": Primitive(
        "multiprocessing.Condition",
        ("notify",),
        {**_CONDITION, "notify": ("future", "notify")},  # it waits until each sleeper has woken
        _SLEEPERS,
    ),
    f"{_SHARED}.Barrier": Primitive(
        "multiprocessing.Barrier", ("arrive",), _BARRIER, f"_cond.{_SLEEPERS}"
    ),
    "multiprocessing.queues.Queue": Primitive(
        "multiprocessing.Queue", _OF_QUEUE, _QUEUE, "_reader"
    ),
    "multiprocessing.queues.SimpleQueue": Primitive(
        "multiprocessing.SimpleQueue", _OF_STREAM, {}, "_reader"
    ),
    FILE_LOCK: Primitive("FileLock", ("release",), {"acquire": ("file-lock", "release")}),
    CONNECTION: Primitive("multiprocessing.Pipe", _OF_STREAM),
    PROXY: Primitive("manager's object", ("release", "set", "notify", "arrive", *_OF_QUEUE)),
    **dict.fromkeys(FILES, Primitive("file", _OF_STREAM)),
    # Other event loops have their own, which are used in the same way.
    "gevent.RLock": Primitive("gevent.RLock", ("release",), _LOCK),
    "gevent.LockType": Primitive("gevent.Lock", ("release",), _LOCK),
    "threading._RLock": Primitive("RLock", ("release",), _LOCK),
    GEVENTS_SEMAPHORE: Primitive("gevent.Semaphore", ("release",), _SEMAPHORE),
    "gevent._gevent_cevent.Event": Primitive("gevent.Event", ("set",), _EVENT),
    "gevent._gevent_cevent.AsyncResult": Primitive(
        "gevent.AsyncResult", ("set",), dict.fromkeys(("get", "wait"), ("future", "set"))
    ),
    **dict.fromkeys(
        (
            "gevent._gevent_cqueue.Queue",
            "gevent._gevent_cqueue.SimpleQueue",
            "gevent._gevent_cqueue.Channel",
        ),
        Primitive("gevent.Queue", _OF_QUEUE, _QUEUE),
    ),
    "trio._LockImpl": Primitive("trio.Lock", ("release",), _LOCK),
    "trio.Semaphore": Primitive("trio.Semaphore", ("release",), _SEMAPHORE),
    "trio.CapacityLimiter": Primitive("trio.CapacityLimiter", ("release",), _LIMITER),
    "trio.Event": Primitive("trio.Event", ("set",), _EVENT),
    "trio.Condition": Primitive("trio.Condition", ("notify",), _CONDITION),
    **dict.fromkeys(
        ("trio.MemorySendChannel", "trio.MemoryReceiveChannel"),
        Primitive("trio channel", _OF_STREAM, _CHANNEL, "_state"),
    ),
    "anyio.Lock": Primitive("anyio.Lock", ("release",), _LOCK),
    "anyio.Semaphore": Primitive("anyio.Semaphore", ("release",), _SEMAPHORE),
    **dict.fromkeys(
        ("anyio.MemoryObjectSendStream", "anyio.MemoryObjectReceiveStream"),
        Primitive("anyio stream", _OF_STREAM, _CHANNEL, "_state"),
    ),
}

# What a manager serves, by the type id that its proxies have.
PROXIED: dict[str, Waits] = {
    "Lock": _LOCK,
    "RLock": _LOCK,
    "Semaphore": _SEMAPHORE,
    "BoundedSemaphore": _SEMAPHORE,
    "Event": _EVENT,
    "Condition": _CONDITION,
    "Barrier": _BARRIER,
    "Queue": _QUEUE,
    "JoinableQueue": _QUEUE,
}
_FIRST_OWN_DESCRIPTOR = 3  # any code can reach the standard streams


def primitive_of(heap: Heap, obj: int) -> Primitive | None:
    return next(filter(None, map(PRIMITIVES.get, heap.type_of(obj).names)), None)


def key_of(view: View, obj: int) -> str | None:
    """Returns None for a file that is no pipe or socket."""
    heap, primitive = view.heap, primitive_of(view.heap, obj)
    if primitive and primitive.identity:
        obj = heap.get(obj, primitive.identity)
    if heap.is_a(obj, SEMLOCK):
        mapping = heap.memory.mapping_at(heap.field(obj))
        return f"{SHARED}{mapping.file_id}" if mapping and mapping.file_id else view.key(obj)
    if heap.is_a(obj, FILE_LOCK):
        path = file_lock_setting(heap, obj, "lock_file")
        return f"{SHARED}{_digest(heap.text(path) or view.key(obj))}"
    if heap.is_a(obj, PROXY):
        manager = heap.get(obj, "_token.address")
        where = heap.text(manager) or heap.integer(next(reversed(heap.items(manager)), 0))
        return f"{SHARED}{_digest(f'{where}')} {heap.text(heap.get(obj, '_id'))}"
    if heap.is_a(obj, CONNECTION, *FILES):
        descriptor = descriptor_of(heap, obj)
        is_own = descriptor is not None and descriptor >= _FIRST_OWN_DESCRIPTOR
        target = view.surroundings.target_of(descriptor or 0) if is_own else ""
        return target if target.startswith(("pipe:", "socket:")) else None
    return view.key(obj)


def file_lock_setting(heap: Heap, lock: int, name: str) -> int:
    """Each major version of filelock has kept these in another place."""
    places = (heap.get(lock, f"{where}{name}") for where in ("_context.current.", "_context.", "_"))
    return next(filter(None, places), 0)


def _digest(text: str) -> str:
    """So that a key does not give a path away."""
    return f"{crc32(text.encode(errors='replace')):x}"


def descriptor_of(heap: Heap, stream: int) -> int | None:
    if heap.is_a(stream, *FILES):
        return heap.memory.unpack("i", stream + heap.header)[0]
    return heap.integer(heap.get(stream, "_handle"))


def lock_behind(heap: Heap, manager: int) -> int:
    """What `with manager` takes, if that is a lock or a semaphore."""
    for _ in range(4):
        conditions = (
            "threading.Condition",
            "asyncio.locks.Condition",
            "trio.Condition",
            f"{_SHARED}.Condition",
        )
        if heap.is_a(manager, *conditions, "multiprocessing.sharedctypes.SynchronizedBase"):
            manager = heap.get(manager, "_lock")
        elif heap.is_a(manager, f"{_SHARED}.SemLock"):
            manager = heap.get(manager, "_semlock")
        elif heap.is_a(manager, "anyio.LockAdapter", "anyio.SemaphoreAdapter"):
            manager = heap.get(manager, "_internal_lock") or heap.get(
                manager, "_internal_semaphore"
            )
    primitive = primitive_of(heap, manager)
    return manager if primitive and "release" in primitive.actions else 0


def is_semaphore(heap: Heap, lock: int) -> bool:
    if heap.is_a(lock, SEMLOCK):
        return heap.member(lock, "maxvalue") > 1
    return heap.is_a(lock, "threading.Semaphore", "asyncio.locks.Semaphore")


def is_locked(heap: Heap, lock: int) -> bool:
    """A lock that does not say, such as a manager's or a semaphore, counts as locked."""
    if heap.is_a(lock, "asyncio.locks.Lock"):
        return bool(heap.integer(heap.get(lock, "_locked")))
    if not heap.is_a(lock, *LOCKS, SEMLOCK) or is_semaphore(heap, lock):
        return True
    if _is_mutex(heap, lock):
        return bool(heap.field(lock) & 1)
    return heap.memory.u32(heap.field(lock)) in EMPTY_SEMAPHORE


def sleeps_on(heap: Heap, futex: int, obj: int) -> bool:
    """A parked thread's futex follows the address that it waits on."""
    if heap.is_a(obj, *LOCKS, SEMLOCK, SIMPLE_QUEUE):
        parks = _is_mutex(heap, obj) or (heap.version >= 13 and heap.is_a(obj, SIMPLE_QUEUE))
        return heap.word(futex - 8) == obj + heap.header if parks else heap.field(obj) == futex
    is_handle = heap.is_a(obj, "_thread._ThreadHandle")
    return is_handle and 0 <= heap.word(futex - 8) - heap.field(obj) < layouts.HANDLE_SIZE


def queued_items(heap: Heap, queue: int, most: int) -> Iterator[int]:
    if not heap.is_a(queue, SIMPLE_QUEUE):
        yield from heap.items(heap.get(queue, "queue") or heap.get(queue, "_queue"), most)
    elif heap.version < 13:
        items, first = heap.words(queue + heap.header + layouts.QUEUE_LIST, 2) or (0, 0)
        yield from heap.items(items)[first : first + most]
    else:
        at = queue + heap.header + layouts.QUEUE_RING
        first, items, capacity, count = heap.memory.unpack("4Q", at)
        for index in range(first, first + min(count, most) if capacity else 0):
            yield heap.word(items + 8 * (index % capacity))


def _is_mutex(heap: Heap, lock: int) -> bool:
    """Lock became a PyMutex within 3.13, which only its size shows. RLock followed in 3.14."""
    if heap.is_a(lock, "_thread.lock"):
        return heap.type_of(lock).size == heap.header + 8
    return heap.version >= 14 and heap.is_a(lock, "_thread.RLock")
