"""trio's tasks, and what each waits for."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from msgspec.structs import replace

from triage.capture.python.objects.object_waits import assigned, outermost_wait
from triage.capture.python.objects.sockets import descriptor_behind
from triage.capture.python.packages.package import (
    Claim,
    Coroutine,
    Loop,
    OnSocket,
    Package,
    Running,
    Threads,
    Wait,
)
from triage.capture.python.standard.pools import Completer
from triage.capture.python.standard.tasks import MOST_LISTED
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import Awaited, Reading

_READY, _FROM_OUTSIDE = Reading("sleep", steady=False), Reading("io")
_DEEPEST_SCOPE = 200


def _loops(view: View, threads: Threads) -> Iterator[Loop]:
    heap = view.heap
    for tid, thread in threads.items():
        runners = (f.variables.get("runner", 0) for f in thread.frames if _is_trios(f))
        if not (runner := next((each for each in runners if heap.is_a(each, "trio.Runner")), 0)):
            continue
        on_stack = {frame.address for frame in thread.frames}
        tasks = [_task(view, task) for task in heap.items(heap.get(runner, "tasks"), MOST_LISTED)]
        suspended = [t for t in tasks if t.frames and t.frames[-1].address not in on_stack]
        in_task = any(t.frames and t.frames[-1].address in on_stack for t in tasks)
        main = heap.get(runner, "main_task")
        yield Loop(runner, tid, suspended, main, in_task, partial(_read_wait, view))


def _is_trios(frame: PyFrame) -> bool:
    return "/trio/" in frame.code.file


def _task(view: View, task: int) -> Coroutine:
    heap = view.heap
    frames = list(view.frames.awaiting(heap.get(task, "coro")))[::-1]
    function = (heap.text(heap.get(task, "name")) or "").rpartition(".")[2]
    return Coroutine(task, frames, f"{function}-{heap.integer(heap.get(task, '_counter'))}")


def _read_wait(view: View, task: int, seen: ActorSample) -> None:
    heap, call = view.heap, list(takewhile(_is_trios, seen.frames))
    functions = {frame.code.short_name: frame for frame in call}
    timed = _has_deadline(view, task)
    if heap.get(task, "_next_send_fn"):
        seen.reading = _READY
    elif "sleep_until" in functions:
        seen.reading = Reading("sleep", timed=True)
    elif found := outermost_wait(view, call) or _for_others(view, functions):
        seen.subject, seen.awaited = found[0], replace(found[1], timed=timed)
        seen.reading = Reading(seen.awaited.kind)
    else:
        seen.reading = replace(_FROM_OUTSIDE, timed=timed)


def _for_others(view: View, functions: dict[str, PyFrame]) -> tuple[int, Awaited] | None:
    """A wait for a nursery's tasks, or for a call in a thread."""
    heap = view.heap
    if frame := functions.get("_nested_child_finished"):
        children = [Completer(view.key(t)) for t in heap.items(heap.get(frame.self, "_children"))]
        awaited = Awaited("task", view.key(frame.self), "nursery", "resolve")
        return (frame.self, assigned(awaited, children, needs_all=True)) if children else None
    if (frame := functions.get("to_thread_run_sync")) and "worker_fn" in frame.variables:
        call = frame.variables.get("task_register", 0)
        key = view.key(call)
        return call, Awaited("future", key, "call in a thread", "resolve", parts=(key,))
    return None


def _has_deadline(view: View, task: int) -> bool:
    heap, status = view.heap, view.heap.get(task, "_cancel_status")
    for _ in range(_DEEPEST_SCOPE):
        deadline = heap.number(heap.get(status, "_scope._deadline"))
        if deadline is None or math.isfinite(deadline):
            return deadline is not None
        status = heap.get(status, "_parent")
    return True


def _on_socket(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    socket = frame.variables.get("fd", 0)
    return OnSocket(view.heap.integer(socket) or descriptor_behind(view.heap, socket))


def _runs_call(view: View, frame: PyFrame) -> Iterator[Claim]:
    yield Running(frame.variables.get("task_register", 0))


PACKAGE = Package(
    "trio",
    waits={"wait_readable": _on_socket},
    frame_claims={"worker_fn": _runs_call},
    loops=_loops,
)
