"""What a suspended task waits for, and whether a timer, a socket or a child can end that."""

from msgspec.structs import replace

from triage.capture.python.objects import primitives
from triage.capture.python.objects.object_waits import assigned, outermost_wait, timeout_of, wait_on
from triage.capture.python.standard.futures import chained, failure_of, is_pending
from triage.capture.python.standard.loops import Events
from triage.capture.python.standard.pools import Pools
from triage.capture.python.standard.tasks import TaskObject, coroutine_name
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import Awaited, Reading

_READY = Reading("sleep", steady=False)
_FROM_OUTSIDE = Reading("io")
_DEEPEST_MANAGER = 4  # a generator that is a context manager may enter another
_GROUP = "asyncio.taskgroups.TaskGroup"


def read_wait(
    view: View, task: TaskObject, seen: ActorSample, events: Events, pools: Pools
) -> None:
    heap, future = view.heap, task.waiter
    library = [f for f in view.library_call(task.frames) if f.code.short_name != "__await__"]
    seen.sleeps_on = seen.subject = future
    # In a busy loop the future may be gone, and its memory in other use, by the time we read it.
    is_future = heap.is_a(future, *primitives.LOOP_FUTURES) or heap.get(future, "_loop")
    if not (is_future and is_pending(heap, future)):
        seen.reading = _READY
        return
    if library and library[0].code.short_name == "sleep":
        seen.reading = Reading("sleep", timed=True)
        return
    awaited = _for_tasks(view, future, library, pools)
    if awaited is None and (found := _on_primitive(view, future, library)):
        seen.subject, awaited = found
    if awaited is None:
        seen.subject = future = _unshielded(view, future)
        completer = pools.completer_of(future)
        is_bare = completer.key == view.key(future)
        if is_bare and (reading := _from_outside(view, task, library, events)):
            timed = reading.timed or _has_deadline(view, task, library, events)
            seen.reading = replace(reading, timed=timed)
            return
        awaited = assigned(wait_on(view, future, "future", "resolve"), [completer], False)
    timed = _has_deadline(view, task, library, events)
    seen.awaited = replace(
        awaited, timed=timed, timeout=timeout_of(view, library) if timed else None
    )
    seen.reading = Reading(awaited.kind)


def _unshielded(view: View, future: int) -> int:
    """The bare future behind `shield`, which is the one that some code must complete."""
    heap = view.heap
    inner = next(chained(heap, future, *primitives.LOOP_FUTURES), future)
    return future if children_of(view, inner, [])[1] else inner


def children_of(view: View, future: int, library: list[PyFrame]) -> tuple[str, list[int], bool]:
    """If the future stands for others: what it is called, those, and whether it needs them all."""
    heap = view.heap
    if heap.is_a(future, *primitives.TASKS):
        return "asyncio.Task", [future], True
    if heap.is_a(future, "asyncio.tasks._GatheringFuture"):
        return "gather", list(heap.items(heap.get(future, "_children"))), True
    for frame in library[:1]:
        variables = frame.variables
        if heap.is_a(frame.self, _GROUP):
            return "TaskGroup", list(heap.items(heap.get(frame.self, "_tasks"))), True
        if view.is_in(frame, "asyncio/tasks.py", "_wait"):
            needs_all = heap.text(variables.get("return_when", 0)) == "ALL_COMPLETED"
            return "asyncio.wait", list(heap.items(variables.get("fs", 0))), needs_all
        if view.is_in(frame, "asyncio/tasks.py", "wait_for", "_cancel_and_wait"):
            inner = variables.get("fut", 0)
            return "asyncio.Task", [inner] * (inner != future), True
    return "", [], False


def _for_tasks(view: View, future: int, library: list[PyFrame], pools: Pools) -> Awaited | None:
    heap = view.heap
    label, children, needs_all = children_of(view, future, library)
    pending = [child for child in children if is_pending(heap, child)]
    if not pending:
        return None
    still_pending = set(pending)
    failures = ((each, failure_of(heap, each)) for each in children if each not in still_pending)
    deaths = (f"{coroutine_name(view, c) or 'a task'} has raised {e}" for c, e in failures if e)
    awaited = Awaited("task", view.key(future), label, "resolve", loss=next(deaths, None))
    return assigned(awaited, [pools.completer_of(child) for child in pending], needs_all)


def _on_primitive(view: View, future: int, library: list[PyFrame]) -> tuple[int, Awaited] | None:
    """The object must have this very future among its waiters."""
    heap = view.heap
    owner = library[0].self if library else 0
    queues = (heap.get(owner, name) for name in ("_waiters", "_getters", "_putters"))
    if not any(future in heap.items(queue) for queue in queues):
        return None
    takes_lock = heap.is_a(owner, "asyncio.locks.Lock")
    return outermost_wait(view, library[:1] if takes_lock else library)


def _from_outside(
    view: View, task: TaskObject, library: list[PyFrame], events: Events
) -> Reading | None:
    heap, around = view.heap, view.surroundings
    if task.waiter in events.timed:
        return Reading("sleep", timed=True)
    owner = library[0].self if library else 0
    if library and view.is_in(library[0], "asyncio/base_subprocess.py", "_wait"):
        child = around.child(heap.integer(heap.get(owner, "_pid")) or 0)
        return Reading("child", peers=(child,)) if child else _FROM_OUTSIDE
    reads = heap.is_a(owner, "asyncio.streams.StreamReader")
    writers = (f.self for f in library if heap.is_a(f.self, "asyncio.streams.StreamWriter"))
    transport = heap.get(owner if reads else next(writers, 0), "_transport")
    if descriptor := events.descriptor_for.get(transport):
        return around.transfer(descriptor, reads) or _FROM_OUTSIDE
    # The library completes its own futures, and a loop that we cannot read may complete any.
    is_own = not any(frame.code.short_name == "wait_for" for frame in library[:1])
    is_unknown = (library and is_own) or not (task.frames and events.is_whole)
    return _FROM_OUTSIDE if is_unknown or task.waiter in events.descriptor_for else None


def _has_deadline(view: View, task: TaskObject, library: list[PyFrame], events: Events) -> bool:
    heap = view.heap
    managers = [entered.manager for frame in task.frames for entered in frame.entered]
    inner = managers
    for _ in range(_DEEPEST_MANAGER):
        generators = (view.frames.of_generator(heap.get(manager, "gen")) for manager in inner)
        inner = [entered.manager for frame in generators if frame for entered in frame.entered]
        managers = [*managers, *inner]
    # anyio's task group has a cancel scope, which may have a deadline.
    managers += filter(None, [heap.get(manager, "cancel_scope") for manager in managers])
    if not events.timed.isdisjoint((task.address, task.waiter, *managers)):
        return True
    # Where timers cannot be read, or are too many.
    kinds = (heap.type_of(manager).name for manager in managers)
    in_timeout = any(kind.endswith(("Timeout", "CancelScope", "TimerContext")) for kind in kinds)
    return not events.is_whole and (in_timeout or timeout_of(view, library) is not None)
