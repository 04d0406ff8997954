"""Describes a wait on an object: what threads' and tasks' waits have in common."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec.structs import replace

from triage.capture.python.objects import primitives
from triage.capture.python.objects.naming import by_class, name_of
from triage.capture.python.standard.pools import Completer
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.kinds import WaitKind
from triage.model.service import JOB
from triage.model.snapshot import Action, Awaited
from triage.names import is_in_package

_MOST_PARTS = 200

_HANDS_OVER = ("put", "put_nowait", "submit", "send", "publish", "create_task", "start", "spawn")


def outermost_wait(view: View, call: Sequence[PyFrame]) -> tuple[int, Awaited] | None:
    """A Queue waits on a Condition, and that on a lock. The program asked for the outermost."""
    for frame in reversed(call):
        primitive = primitives.primitive_of(view.heap, frame.self)
        if primitive and (wait := primitive.waits.get(frame.code.short_name)):
            return frame.self, wait_on(view, frame.self, *wait)
    return None


def wait_on(view: View, obj: int, kind: WaitKind, action: Action) -> Awaited:
    heap, primitive = view.heap, primitives.primitive_of(view.heap, obj)
    label = primitive.label if primitive else heap.type_of(obj).name.rpartition(".")[2]
    if heap.is_a(obj, primitives.SEMLOCK) and primitives.is_semaphore(heap, obj):
        kind, label = "semaphore", "multiprocessing.Semaphore"
    if heap.is_a(obj, "threading.BoundedSemaphore", "asyncio.locks.BoundedSemaphore"):
        kind = "permit"
    key = primitives.key_of(view, obj) or view.key(obj)
    return Awaited(
        kind, key, label, action, state=_state(view, obj, kind, action), is_free=_is_free(view, obj)
    )


def assigned(awaited: Awaited, completers: Sequence[Completer], needs_all: bool) -> Awaited:
    """A wait for futures, as a wait for those who are to complete them."""
    keys = dict.fromkeys(
        filter(None, (k for completer in completers for k in (completer.key, completer.helpers)))
    )
    return replace(
        awaited,
        parts=tuple(keys)[:_MOST_PARTS],
        needs_all=needs_all and len(keys) > 1,
        state=awaited.state
        or next((completer.state for completer in completers if completer.state), None),
        sharers=tuple(dict.fromkeys(pid for completer in completers for pid in completer.workers)),
        external=any(d.unseen for d in completers) or (len(keys) > _MOST_PARTS and not needs_all),
        loss=awaited.loss
        or next((completer.loss for completer in completers if completer.loss), None),
    )


def with_deadline_of(seen: ActorSample, awaited: Awaited) -> Awaited:
    """A package's wait has the timeout of the plainer wait that it is built on."""
    beneath = seen.awaited or seen.reading
    timeout = seen.awaited.timeout if seen.awaited else None
    return replace(awaited, timed=beneath is not None and beneath.timed, timeout=timeout)


def timeout_of(view: View, call: Sequence[PyFrame]) -> float | None:
    timeouts = (view.heap.number(frame.variables.get("timeout", 0)) for frame in reversed(call))
    return next(filter(None, timeouts), None)


def programs_frames(view: View, frames: Sequence[PyFrame]) -> list[PyFrame]:
    own = [frame for frame in view.since_fork(frames) if not view.is_standard(frame)]
    return [frame for frame in own if not view.is_primitive(frame)] or own


def in_context(view: View, seen: ActorSample, awaited: Awaited) -> Awaited:
    """Adds what the frame that waits calls the object."""
    own = programs_frames(view, seen.frames)
    is_packages = awaited.capacity or awaited.kind == "database-lock" or awaited.key.startswith(JOB)
    if is_packages:  # which only calls it `self`
        own = [frame for frame in own if not view.is_library(frame)]
    # The program may know the lock by the object around it.
    wrappers = (frame.self for frame in takewhile(view.is_primitive, seen.frames))
    around = [each for each in wrappers if primitives.primitive_of(view.heap, each)]
    name = _name_in(view, own[0], seen, around) if own else None
    if awaited.kind == "python-lock" and name is None:  # it is the standard library's own
        name = _name_in(view, seen.frames[0], seen, [])
    if not own:
        return replace(awaited, name=name)
    return replace(
        awaited,
        name=name,
        interruptible="KeyboardInterrupt" in own[0].code.names,
        in_package=is_in_package(own[0].code.file),
        is_own=not own[0].code.names.isdisjoint({awaited.type.rpartition(".")[2], "create_future"}),
        has_asked=not own[0].code.names.isdisjoint(_HANDS_OVER),
    )


def _name_in(view: View, frame: PyFrame, seen: ActorSample, around: list[int]) -> str | None:
    line = view.source_line(frame, frame.line) or ""
    path = name_of(frame, [seen.subject, *around], line) if seen.subject else None
    is_lock = seen.awaited is not None and seen.awaited.kind == "python-lock"
    return by_class(frame, path) if path and is_lock else path


def _is_free(view: View, obj: int) -> bool:
    heap = view.heap
    if heap.is_a(obj, "threading.Semaphore", "asyncio.locks.Semaphore"):
        return (heap.integer(heap.get(obj, "_value")) or 0) > 0
    return heap.is_a(obj, "asyncio.locks.Lock") and not primitives.is_locked(heap, obj)


def _state(view: View, obj: int, kind: WaitKind, action: Action) -> str | None:
    def number(*attributes: str) -> int | None:
        values = (view.heap.integer(view.heap.get(obj, each)) for each in attributes)
        return next((value for value in values if value is not None), None)

    if kind in ("item", "room"):
        return "empty" if kind == "item" else "full"
    if action == "task_done" and (count := number("unfinished_tasks", "_unfinished_tasks")):
        is_empty = next(primitives.queued_items(view.heap, obj, 1), None) is None
        return f"{count} unfinished" + ", and empty" * is_empty
    if kind == "barrier" and (count := number("_count")) and (parties := number("_parties")):
        return f"{count} of {parties} have arrived"
    return None
