"""The object that a thread waits on. Its system call confirms what its frames suggest."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from triage.capture.linux.machine import Call
from triage.capture.python.objects import primitives
from triage.capture.python.objects.holds import recorded_owner
from triage.capture.python.objects.object_waits import assigned, outermost_wait, timeout_of, wait_on
from triage.capture.python.standard.futures import is_pending
from triage.capture.python.standard.pools import POOL, POOL_RESULTS, Pools
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.capture.waits.futex import Futex
from triage.model.snapshot import Awaited, Reading

_JOINS = ("join", "_wait_for_tstate_lock", "_shutdown")
_THREAD_ENDS = ("_tstate_lock", "_handle", "_os_thread_handle")
# The semaphore that a method of multiprocessing's sleeps on, when it is not just taking a lock.
_OWN_SEMAPHORES = {"wait": "_wait_semaphore", "notify": "_woken_count", "put": "_sem"}


def read_wait(view: View, thread: ActorSample, call: Call | None, pools: Pools) -> None:
    if not thread.frames or "importlib._bootstrap" in thread.frames[0].code.file:
        return  # an import's lock is known by its frames
    library = view.library_call(thread.frames)
    _polling_file(view, thread, thread.frames[len(library) :])
    if call and not thread.awaited:
        _in_call(view, thread, library, call, pools)
    if not thread.awaited:
        _between_polls(view, thread, library)
    if not thread.awaited:
        _polling_shared_queue(view, thread, library)


def _in_call(
    view: View, thread: ActorSample, library: list[PyFrame], call: Call, pools: Pools
) -> None:
    if futex := Futex.of(call):
        _asleep(view, thread, library, futex, pools)
    elif call.name in ("read", "write") and library:
        _at_connection(view, thread, library, call)
    elif child := _served_child(view, library):
        thread.reading = Reading("child", peers=(child,))


def _served_child(view: View, library: list[PyFrame]) -> int | None:
    """A forkserver's child is not ours to `wait` for, so `join` polls a pipe from the server."""
    heap = view.heap
    for frame in library:
        if view.is_in(frame, "multiprocessing/popen_forkserver.py", "poll"):
            has_timeout = heap.some(frame.variables.get("timeout", 0))
            pid = heap.integer(heap.get(frame.self, "pid")) or 0
            return None if has_timeout else view.surroundings.child(pid)
    return None


def _polling_file(view: View, thread: ActorSample, frames: list[PyFrame]) -> None:
    """The package filelock sleeps between its tries, and a sample may catch it at either."""
    heap = view.heap
    for frame in takewhile(lambda each: "/filelock/" in each.code.file, frames):
        if heap.is_a(frame.self, primitives.FILE_LOCK) and frame.code.short_name == "acquire":
            timeout = heap.number(frame.variables.get("timeout", 0))
            if timeout is None:
                timeout = heap.number(primitives.file_lock_setting(heap, frame.self, "timeout"))
            thread.sleeps_on = thread.subject = frame.self
            thread.awaited = replace(
                wait_on(view, frame.self, "file-lock", "release"),
                timed=timeout is None or timeout >= 0,
                timeout=max(timeout or 0, 0) or None,
                sharers=view.surroundings.family,
                external=True,
            )


def _between_polls(view: View, thread: ActorSample, library: list[PyFrame]) -> None:
    """A sample can catch a poller awake, or asleep on a newer lock than its system call showed."""
    is_in_wait = view.is_in(thread.frames[0], "threading.py", "wait")
    if is_in_wait and (found := outermost_wait(view, library)):
        timeout = timeout_of(view, library)
        awaited = replace(found[1], timed=timeout is not None, timeout=timeout)
        if awaited.is_polled:
            thread.subject, thread.awaited = found[0], awaited


def _polling_shared_queue(view: View, thread: ActorSample, library: list[PyFrame]) -> None:
    """With a timeout, `get` of a multiprocessing.Queue polls its pipe in place of reading it."""
    heap = view.heap
    is_polling = any(view.is_in(f, "multiprocessing/connection.py", "poll") for f in library)
    gets = (f.self for f in library if view.is_in(f, "multiprocessing/queues.py", "get"))
    if not (is_polling and (queue := next(gets, 0))):
        return
    descriptor = primitives.descriptor_of(heap, heap.get(queue, "_reader"))
    pipe = view.surroundings.transfer(descriptor or 0, True)
    thread.subject = queue
    thread.awaited = replace(
        wait_on(view, queue, "item", "put"),
        timed=True,
        sharers=tuple(pid for pid in pipe.peers if pid != view.surroundings.pid) if pipe else (),
        external=pipe is None or pipe.external,
    )


def _asleep(
    view: View, thread: ActorSample, library: list[PyFrame], futex: Futex, pools: Pools
) -> None:
    heap, top = view.heap, thread.frames[0]
    pool = next((frame.self for frame in library if heap.is_a(frame.self, POOL)), 0)
    if view.is_in(top, "threading.py", *_JOINS) and not heap.length(heap.get(pool, "_cache")):
        thread.reading = _join(view, futex)
        return
    lock = next((o for o in _candidates(top) if primitives.sleeps_on(heap, futex.address, o)), 0)
    if not (lock or pool):
        return
    thread.sleeps_on = thread.subject = lock
    if pool or _is_signalled_through(view, top, lock):
        found = _for_work(view, library, pool, pools) or outermost_wait(view, library)
        thread.subject, awaited = found or (lock, wait_on(view, lock, "python-lock", "release"))
        if awaited.ended_by == "resolve" and not (awaited.parts or awaited.loss):
            awaited = assigned(awaited, [pools.completer_of(thread.subject)], False)
    elif heap.is_a(lock, primitives.SIMPLE_QUEUE):
        awaited = wait_on(view, lock, "item", "put")
    else:
        awaited = wait_on(view, lock, "python-lock", "release")
        owner = recorded_owner(view, lock) if heap.is_a(lock, "_thread.RLock") else None
        if owner and view.surroundings.thread_of(owner, None) is None:
            awaited = replace(awaited, loss="the thread that it names as its owner is gone")
    if heap.is_a(lock, primitives.SEMLOCK):
        mapping, around = heap.memory.mapping_at(futex.address), view.surroundings
        sharers = around.mappers(mapping.file_id) if mapping else ()
        awaited = replace(awaited, sharers=sharers, external=not around.is_live)
    timeout = timeout_of(view, library) if futex.timed else None
    thread.awaited = replace(awaited, timed=futex.timed, timeout=timeout)


def _candidates(top: PyFrame) -> Iterator[int]:
    """Stale slots do no harm, since the futex must fit."""
    heap = top.heap
    for obj in (*top.stack, *top.variables.values()):
        if heap.is_a(obj, "callable_iterator"):  # iter(queue.get, None)
            obj = heap.field(obj)
        yield from (obj, heap.bound_to(obj))


def _is_signalled_through(view: View, top: PyFrame, lock: int) -> bool:
    if view.is_in(top, "threading.py", "wait"):
        return lock == top.variables.get("waiter")
    semaphore = _OWN_SEMAPHORES.get(top.code.short_name) if view.is_standard(top) else None
    return semaphore is not None and lock == view.heap.get(top.self, f"{semaphore}._semlock")


def _join(view: View, futex: Futex) -> Reading | None:
    heap = view.heap
    for ident, thread in heap.pairs(view.interpreter.module_globals("threading").get("_active", 0)):
        ends = (heap.get(thread, name) for name in _THREAD_ENDS)
        if any(primitives.sleeps_on(heap, futex.address, end) for end in ends):
            owner = view.surroundings.thread_of(heap.integer(ident) or 0, None)
            return Reading("join", futex.address, owner=owner) if owner else None
    return None


def _for_work(
    view: View, library: list[PyFrame], pool: int, pools: Pools
) -> tuple[int, Awaited] | None:
    """A wait for a multiprocessing pool's result, or for several futures."""
    heap = view.heap
    result = next((frame.self for frame in library if heap.is_a(frame.self, *POOL_RESULTS)), 0)
    if pool := heap.get(result, "_pool") or (pool if library[0].code.short_name in _JOINS else 0):
        awaited = Awaited("worker", view.key(result or pool), "multiprocessing.Pool", "resolve")
        return pool, assigned(awaited, [pools.completer_in_pool(pool)], False)
    for frame in library:
        if view.is_in(frame, "futures/_base.py", "wait", "as_completed") and not frame.self:
            variables = frame.variables
            futures = heap.items(variables.get("pending") or variables.get("not_done", 0))
            completers = [pools.completer_of(each) for each in futures if is_pending(heap, each)]
            needs_all = heap.text(variables.get("return_when", 0)) == "ALL_COMPLETED"
            awaited = Awaited("future", view.key(variables.get("waiter", 0)), "Future", "resolve")
            return (0, assigned(awaited, completers, needs_all)) if completers else None
    return None


def _at_connection(view: View, thread: ActorSample, library: list[PyFrame], call: Call) -> None:
    """multiprocessing's pipes, and the queues and managers that are built on them."""
    heap, reads = view.heap, call.name == "read"
    connection = library[0].self
    is_it = heap.is_a(connection, primitives.CONNECTION)
    if not is_it or primitives.descriptor_of(heap, connection) != call.arguments[0]:
        return
    thread.sleeps_on = thread.subject = connection
    for frame in library:
        if heap.is_a(frame.self, primitives.PROXY) and frame.code.short_name == "_callmethod":
            thread.subject = frame.self
            thread.awaited = _through_manager(view, frame) if reads else None
            return
        if primitives.primitive_of(heap, frame.self):
            thread.subject = frame.self
    kind, action = ("pipe-read", "put") if reads else ("pipe-write", "get")
    thread.awaited = wait_on(view, thread.subject, kind, action)  # type: ignore[arg-type]


def _through_manager(view: View, call: PyFrame) -> Awaited | None:
    heap, around = view.heap, view.surroundings
    served = heap.text(heap.get(call.self, "_token.typeid")) or ""
    method = heap.text(call.variables.get("methodname", 0)) or ""
    if not (wait := primitives.PROXIED.get(served, {}).get(method)):
        return None
    given = [*heap.items(call.variables.get("args", 0))[method == "put" :]]
    given += (value for _, value in heap.pairs(call.variables.get("kwds", 0)))
    timed = any(heap.type_of(each).name in ("int", "float") for each in given)
    is_local = heap.text(heap.get(call.self, "_token.address")) is not None  # not a TCP port
    return replace(
        wait_on(view, call.self, *wait),
        type=f"manager's {served}",
        timed=timed,
        sharers=around.family,
        external=not (is_local and around.is_live),
    )
