"""Who is to complete a future or a pool's result."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from triage.capture.python.objects import primitives
from triage.capture.python.standard.futures import callbacks_of, chained, is_pending, loop_of
from triage.capture.python.standard.loops import Events, is_running
from triage.capture.python.view import ActorSample, View
from triage.model.snapshot import ObjectUse

POOL = "multiprocessing.pool.Pool"
POOL_RESULTS = ("multiprocessing.pool.ApplyResult", "multiprocessing.pool.IMapIterator")
_PROCESS_MANAGER = "concurrent.futures.process._ExecutorManagerThread"
_MOST_QUEUED = 2000


class Completer(NamedTuple):
    key: str  # what the actors that are to complete the future run or serve
    state: str | None = None
    workers: tuple[int, ...] = ()  # processes
    unseen: bool = False
    loss: str | None = None
    helpers: str | None = None  # a second key, for a pool whose workers are threads


class Pools:
    def __init__(self, view: View, threads: Mapping[int, ActorSample], loops: list[Events]) -> None:
        self._view, self._heap, self._threads, self._loops = view, view.heap, threads, loops

    def uses(self, thread: ActorSample) -> list[ObjectUse]:
        """The future that a thread runs, and the pool that it belongs to."""
        view, heap, found = self._view, self._heap, []
        for index, frame in enumerate(view.since_fork(thread.frames)):
            if view.is_in(frame, "futures/thread.py", "run"):
                future = heap.get(frame.self, "future")
                found.append(ObjectUse(view.key(future), "runs", frame=max(index - 1, 0)))
            elif served := self._served(thread, index):
                found.append(ObjectUse(view.key(served), "serves"))
        return found

    def backlog(self, thread: ActorSample) -> list[int]:
        """What a pool's thread has yet to run: its future's callbacks, and the queued work."""
        found: list[int] = []
        for frame in thread.frames:
            if self._view.is_in(frame, "futures/thread.py", "_worker"):
                found.append(frame.variables.get("work_queue", 0))
            elif self._view.is_in(frame, "futures/thread.py", "run"):
                found += callbacks_of(self._heap, self._heap.get(frame.self, "future"))
        return found

    def completer_of(self, future: int) -> Completer:
        view, heap = self._view, self._heap
        for source in chained(heap, future, primitives.THREAD_FUTURE, *primitives.LOOP_FUTURES):
            if heap.is_a(future, primitives.THREAD_FUTURE) and heap.is_a(source, *primitives.TASKS):
                has_stopped = not is_running(heap, loop_of(heap, source))
                if is_pending(heap, source) and not has_stopped:
                    return Completer(view.key(source), "a task's")
                loss = "the event loop of its task is not running" if has_stopped else None
                return Completer(view.key(future), loss=loss, unseen=True)
            if not heap.is_a(future, primitives.THREAD_FUTURE):
                is_wrapped = heap.is_a(source, primitives.THREAD_FUTURE)
                return self.completer_of(source) if is_wrapped else Completer(view.key(source))
        return self._assigned.get(future) or Completer(view.key(future))

    def completer_in_pool(self, pool: int) -> Completer:
        """A multiprocessing pool replaces a dead worker, but not the task that it had."""
        heap = self._heap
        workers = heap.items(heap.get(pool, "_pool"))
        key = self._view.key(heap.get(pool, "_cache"))
        ident = heap.integer(heap.get(pool, "_result_handler._ident")) or 0
        handler = self._view.surroundings.thread_of(ident, None)
        if handler not in self._threads and heap.get(pool, "_result_handler"):
            died = "the pool's result thread has died, as when a result cannot be unpickled"
            return Completer(self._view.key(pool), loss=died)
        if heap.is_a(pool, "multiprocessing.pool.ThreadPool"):
            return Completer(key, helpers=self._view.key(heap.get(pool, "_inqueue")))
        completer = self._of_processes(key, list(workers))
        # A pool starts its threads after its first workers, and numbers those without a gap.
        start_time = self._view.surroundings.start_time
        # Start times are in hundredths of a second, within which ids count up.
        handler_began = start_time(handler or 0), handler or 0
        is_younger = any((start_time(pid), pid) > handler_began for pid in completer.workers)
        identities = [heap.items(heap.get(worker, "_identity")) for worker in workers]
        numbers = [heap.integer(identity[-1]) or 0 for identity in identities if identity]
        has_gap = numbers and max(numbers) - min(numbers) >= len(numbers)
        if (has_gap or (handler and is_younger)) and not heap.get(pool, "_maxtasksperchild"):
            return completer._replace(loss="the pool has replaced a worker that died")
        return completer

    def _of_processes(self, key: str, workers: list[int]) -> Completer:
        inner = (self._heap.integer(self._heap.get(worker, "_popen.pid")) for worker in workers)
        pids = [self._view.surroundings.child(pid or 0) for pid in inner]
        return Completer(key, None, tuple(filter(None, pids)), unseen=not (pids and all(pids)))

    def _served(self, thread: ActorSample, index: int) -> int:
        view, frame = self._view, thread.frames[index]
        if view.is_in(frame, "futures/thread.py", "_worker"):
            return frame.variables.get("work_queue", 0)
        if view.is_in(frame, "multiprocessing/pool.py", "_handle_tasks", "_handle_results"):
            return frame.variables.get("cache", 0)
        if view.is_in(frame, "multiprocessing/pool.py", "worker"):  # a ThreadPool's
            return frame.variables.get("inqueue", 0)
        is_manager = frame.code.short_name == "run" and self._heap.is_a(
            frame.self, _PROCESS_MANAGER
        )
        return frame.self if is_manager else 0

    @cached_property
    def _assigned(self) -> dict[int, Completer]:
        """The futures that wait for a pool's worker, or for their turn on an event loop."""
        view, heap = self._view, self._heap
        threads = self._threads.values()
        completers: dict[int, Completer] = {}
        for served in {self._served(t, index) for t in threads for index in range(len(t.frames))}:
            if heap.is_a(served, _PROCESS_MANAGER):
                workers = [worker for _, worker in heap.pairs(heap.get(served, "processes"))]
                completer = self._of_processes(view.key(served), workers)
                work = [item for _, item in heap.pairs(heap.get(served, "pending_work_items"))]
            else:
                completer = Completer(view.key(served), "queued")
                work = list(primitives.queued_items(heap, served, _MOST_QUEUED))
            completers |= {heap.get(item, "future"): completer for item in work[:_MOST_QUEUED]}
        for events in self._loops:
            given = (each for handle in events.ready for each in events.given(handle))
            futures = (each for each in given if heap.is_a(each, primitives.THREAD_FUTURE))
            completers |= dict.fromkeys(
                futures, Completer(view.key(events.loop), "queued on an event loop")
            )
        return completers
