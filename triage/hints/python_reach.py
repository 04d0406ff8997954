"""Adds to a Python process what each of its actors, and its signal handlers, can still reach."""

from collections.abc import Sequence

from msgspec.structs import replace

from triage.capture.python.objects import primitives
from triage.capture.python.objects.handlers import hooks, installed_handlers
from triage.capture.python.objects.holds import recorded_owner
from triage.capture.python.sample import PythonSample
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame
from triage.hints.budget import Budget
from triage.hints.python_deaths import with_deaths
from triage.hints.python_source import Sources
from triage.hints.reach import Reached, reach
from triage.model.snapshot import EXECUTOR, THIS_PROCESS, ObjectUse, Process, Thread, local_part

_STEPS_FOR_HOOKS, _STEPS_FOR_AN_ACTOR = 800, 2500


class ReachHints:
    def __init__(self, view: View, sources: Sources, sample: PythonSample, budget: Budget) -> None:
        self._view, self._sources, self._sample, self._budget = view, sources, sample, budget
        self._objects: dict[int, None] = {}  # the locks, queues and futures met so far

    def added_to(self, process: Process, wanted: set[str]) -> Process:
        """Keeps only the `wanted` objects, of all those that are reached."""
        threads = [self._with_reach(thread) for thread in process.threads]
        handler_uses = self._handler_uses()
        by_hooks, owned = self._hook_uses(), self._recorded_holds()
        for index, thread in enumerate(threads):
            is_python_thread = thread.tid in self._sample.threads
            more = [*by_hooks, *owned.get(thread.tid, ())] if is_python_thread else []
            threads[index] = replace(thread, uses=_relevant([*thread.uses, *more], wanted))
        relevant = None if handler_uses is None else _relevant(handler_uses, wanted)
        process = replace(process, threads=tuple(threads), handler_uses=relevant)
        return with_deaths(process, self._sample, self._objects)

    def _reach(self, frames: Sequence[PyFrame], callbacks: Sequence[int], steps: int) -> Reached:
        reached = reach(self._view, self._sources, frames, callbacks, steps, self._budget)
        self._objects |= dict.fromkeys(reached.objects)
        return reached

    def _with_reach(self, thread: Thread) -> Thread:
        seen = self._sample.of(thread)
        if seen is None or not self._budget.has_time():
            return thread
        reached = self._reach(seen.ahead, seen.callbacks, _STEPS_FOR_AN_ACTOR)
        loop = self._sample.loops.get(thread.tid or 0)
        is_known = reached.is_whole and bool(seen.frames) and (loop is None or loop.is_whole)
        is_known &= thread.tid not in self._sample.other_loops  # their callbacks are not read
        return replace(thread, uses=(*thread.uses, *reached.uses), reach_known=is_known)

    def _handler_uses(self) -> list[ObjectUse] | None:
        handlers = installed_handlers(self._view)
        if handlers is None:
            return None
        on_loops = [each for loop in self._sample.loops.values() for each in loop.signal_handles]
        reached = self._reach([], [*handlers, *on_loops], _STEPS_FOR_AN_ACTOR)
        return reached.uses if reached.is_whole else None

    def _hook_uses(self) -> list[ObjectUse]:
        """Any thread may run a hook, so each may do what the hooks do."""
        uses = self._reach([], hooks(self._view), _STEPS_FOR_HOOKS).uses
        return [replace(use, role="may") for use in uses if use.action not in (None, "end")]

    def _recorded_holds(self) -> dict[int | None, list[ObjectUse]]:
        """A multiprocessing lock that was taken by `acquire` is known only to its own process."""
        view = self._view
        by_tid: dict[int | None, list[ObjectUse]] = {}
        for lock in (each for each in self._objects if view.heap.is_a(each, primitives.SEMLOCK)):
            owner = view.surroundings.thread_of(recorded_owner(view, lock) or 0, None)
            if owner and (key := primitives.key_of(view, lock)):
                by_tid.setdefault(owner, []).append(ObjectUse(key, "doubted", "release"))
        return by_tid


def awaited_objects(processes: Sequence[Process]) -> set[str]:
    """The objects that are waited on, and the tasks that wait, since those can be cancelled."""
    keys: list[str] = []
    for thread in (thread for process in processes for thread in process.threads):
        if thread.awaits:
            keys += (thread.awaits.key, *thread.awaits.parts)
            keys += [thread.task.key] if thread.task else []
    return set(map(local_part, keys))


def _relevant(uses: Sequence[ObjectUse], wanted: set[str]) -> tuple[ObjectUse, ...]:
    return tuple(
        use
        for use in dict.fromkeys(uses)
        if use.role not in ("can", "may", "has")
        or use.key.startswith(("pipe:", "socket:", EXECUTOR, THIS_PROCESS))
        or local_part(use.key) in wanted
    )
