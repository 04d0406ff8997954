"""The threads, tasks and processes that have ended, as far as their objects are still there."""

import signal
from collections.abc import Iterable, Iterator

from triage.capture.python.objects import primitives
from triage.capture.python.standard.futures import failure_of, is_pending
from triage.capture.python.standard.tasks import coroutine_name
from triage.capture.python.view import View


def task_failures(view: View, futures: Iterable[int]) -> Iterator[str]:
    heap = view.heap
    for future in futures:
        is_future = heap.is_a(future, primitives.THREAD_FUTURE, *primitives.LOOP_FUTURES)
        if is_future and not is_pending(heap, future) and (error := failure_of(heap, future)):
            is_task = heap.is_a(future, *primitives.TASKS)
            name = coroutine_name(view, future) if is_task else None
            yield f"{name or ('a task' if is_task else 'the work of a future')} has raised {error}"


def deaths(view: View, is_forked: bool) -> Iterator[str]:
    """The processes come first, since they tell more than the threads."""
    heap = view.heap
    created = view.interpreter.module_globals("multiprocessing.process").get("_dangling", 0)
    for process in view.weak_members(created):
        is_ours = not heap.get(process, "_parent_name") or heap.get(process, "_popen")
        if is_ours and (status := heap.integer(heap.get(process, "_popen.returncode"))):
            yield f"the process {heap.text(heap.get(process, '_name'))} {ending(status)}"
    if is_forked:  # its parent's threads look as if they had ended
        return
    threading = view.interpreter.module_globals("threading")
    active = {thread for _, thread in heap.pairs(threading.get("_active", 0))}
    for thread in view.weak_members(threading.get("_dangling", 0)):
        is_main = heap.is_a(thread, "threading._MainThread", "threading.Timer")
        if thread not in active and heap.get(thread, "_ident") and not is_main:
            yield f"the thread {heap.text(heap.get(thread, '_name'))} has ended"


def ending(status: int) -> str:
    """`status` is negative for a signal, as in `subprocess`."""
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
