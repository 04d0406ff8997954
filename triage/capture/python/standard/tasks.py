"""Lists a process's asyncio tasks, and chooses those to show where there are too many."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from triage.capture.python.objects import primitives
from triage.capture.python.packages.greenlet import with_greenlets
from triage.capture.python.standard.futures import is_pending, loop_of, native_layout
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame

MOST_SHOWN, MOST_LISTED = 200, 20_000
_OF_EACH_STACK, _MOST_NESTED = 4, 1000


class TaskObject(NamedTuple):
    address: int
    loop: int
    waiter: int  # the future that it is suspended on
    coroutine: int
    frames: list[PyFrame]  # innermost first


def task_addresses(view: View) -> list[int]:
    """Includes the tasks that are done, as long as something keeps them."""
    names = view.interpreter.module_globals("asyncio.tasks")
    if not names:
        return []
    found = view.weak_members(names.get("_all_tasks") or names.get("_scheduled_tasks", 0))
    found += (*view.heap.items(names.get("_eager_tasks", 0)), *view.interpreter.listed_tasks())
    return sorted(set(found))


def task_at(view: View, address: int) -> TaskObject | None:
    """Returns None for a task that is done."""
    heap, objects = view.heap, view.heap.layout.objects
    if (
        objects is None
        or not heap.is_a(address, *primitives.TASKS)
        or not is_pending(heap, address)
    ):
        return None
    waiter, coroutine, _ = _fields(view, address)
    frames = with_greenlets(view, list(view.frames.awaiting(coroutine))[::-1])
    return TaskObject(address, loop_of(heap, address), waiter, coroutine, frames)


def task_name(view: View, address: int) -> str:
    name = _fields(view, address)[2]
    return view.heap.text(name) or f"Task-{view.heap.integer(name)}"


def coroutine_name(view: View, address: int) -> str | None:
    """The name of the task's function, which its coroutine keeps when its frame is gone."""
    heap, coroutine = view.heap, _fields(view, address)[1]
    if heap.type_of(coroutine).name != "coroutine":
        return None
    return next(filter(None, map(heap.text, heap.words(coroutine + heap.header, 5))), None)


def chosen(
    view: View, tasks: list[TaskObject], needs: Callable[[TaskObject], Iterable[int]]
) -> dict[int, int]:
    """A few with each stack, and what those need. For each: how many others it stands for."""
    if len(tasks) <= MOST_SHOWN:
        return {task.address: 0 for task in tasks}
    alike: dict[object, list[TaskObject]] = defaultdict(list)
    for task in tasks:
        alike[tuple((frame.code.address, frame.unit) for frame in task.frames)].append(task)
    groups = sorted(alike.values(), key=len)
    firsts = [group[n] for n in range(_OF_EACH_STACK) for group in groups if n < len(group)]
    # One that waits for a lock while it holds another may be part of a cycle, of any length.
    nested = [task for group in groups if _holds_and_wants(view, group[0]) for task in group]
    pending = [*firsts[: MOST_SHOWN // 2], *nested[:_MOST_NESTED]][::-1]
    room = MOST_SHOWN + min(len(nested), _MOST_NESTED)
    by_address, shown = {task.address: task for task in tasks}, dict[int, int]()
    while pending and len(shown) < room:
        if (task := pending.pop()).address not in shown:
            shown[task.address] = 0
            pending += (by_address[each] for each in needs(task) if each in by_address)
    unshown = 0
    for group in groups:
        left_out = sum(task.address not in shown for task in group)
        if first := next((task.address for task in group if task.address in shown), None):
            shown[first] = left_out
        else:
            unshown += left_out
    shown[next(iter(shown))] += unshown
    return shown


def _holds_and_wants(view: View, task: TaskObject) -> bool:
    wants = any(view.is_in(frame, "asyncio/locks.py", "acquire") for frame in task.frames[:2])
    managers = (entered.manager for frame in task.frames for entered in frame.entered)
    return wants and any(primitives.lock_behind(view.heap, each) for each in managers)


def _fields(view: View, task: int) -> tuple[int, ...]:
    heap, objects = view.heap, native_layout(view.heap, task)
    if objects and heap.is_a(task, primitives.TASKS[0]):
        return heap.memory.unpack("3Q", task + heap.header + objects.task_waiter)
    return tuple(heap.get(task, name) for name in ("_fut_waiter", "_coro", "_name"))
