"""anyio on asyncio: its locks, streams and task groups, and its threads for blocking calls."""

from collections.abc import Iterator

from triage.capture.python.objects.object_waits import assigned, outermost_wait, with_deadline_of
from triage.capture.python.objects.sockets import descriptor_behind
from triage.capture.python.packages.package import (
    Claim,
    Loan,
    OnObject,
    OnPool,
    OnSocket,
    Package,
    Running,
    Wait,
    calls,
)
from triage.capture.python.standard.pools import Completer
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import Awaited


def _on_primitive(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    if seen.reading is None or seen.reading.kind == "sleep":  # it only passes a checkpoint
        return None
    found = outermost_wait(view, [frame])
    return OnObject(found[0], with_deadline_of(seen, found[1])) if found else None


def _receiving(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    if view.heap.is_a(frame.self, "anyio.SocketStream") and calls(seen, frame, "wait"):
        return OnSocket(descriptor_behind(view.heap, view.heap.get(frame.self, "_transport")))
    return _on_primitive(view, frame, seen)


def _at_limiter(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    tokens = view.heap.integer(view.heap.get(frame.self, "_total_tokens"))
    return OnPool(frame.self, tokens, "thread pool") if calls(seen, frame, "wait") else None


def _for_group(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    heap = view.heap
    tasks = heap.items(heap.get(frame.self, "_tasks"))
    if frame is not seen.frames[0] or not (tasks and heap.is_a(frame.self, "anyio.TaskGroup")):
        return None
    awaited = Awaited("task", view.key(frame.self), "TaskGroup", "resolve")
    awaited = assigned(awaited, [Completer(view.key(task)) for task in tasks], needs_all=True)
    return OnObject(frame.self, with_deadline_of(seen, awaited))


def _has_thread(view: View, frame: PyFrame) -> Iterator[Claim]:
    heap, variables = view.heap, frame.variables
    limiters = (variables.get("limiter", 0), *(entered.manager for entered in frame.entered))
    limiter = next((each for each in limiters if heap.is_a(each, "anyio.CapacityLimiter")), 0)
    if future := variables.get("future"):
        # One that was made before the loop ran only stands in for the real one.
        yield Loan(heap.get(limiter, "_internal_limiter") or limiter, future)


def _runs_call(view: View, frame: PyFrame) -> Iterator[Claim]:
    if future := frame.variables.get("future"):
        yield Running(future)


PACKAGE = Package(
    "anyio",
    waits={
        "acquire": _on_primitive,
        "send": _on_primitive,
        "receive": _receiving,
        "acquire_on_behalf_of": _at_limiter,
        "__aexit__": _for_group,
    },
    frame_claims={
        "run_sync_in_worker_thread": _has_thread,
        "run": _runs_call,
        "_run_job": _runs_call,
    },
)
