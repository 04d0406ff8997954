"""One sample of a Python process: every thread and task, with what it waits on and holds."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import dropwhile

from msgspec.structs import replace

from triage.capture.linux.machine import Call
from triage.capture.python.objects import primitives, privacy, thread_waits
from triage.capture.python.objects.handlers import runs_handler
from triage.capture.python.objects.holds import holds
from triage.capture.python.objects.object_waits import in_context
from triage.capture.python.packages import imported_by
from triage.capture.python.packages.package import Loop
from triage.capture.python.service import read_service
from triage.capture.python.standard import task_waits, tasks
from triage.capture.python.standard.futures import callbacks_of, is_pending
from triage.capture.python.standard.loops import LOOP, Events, callbacks_in, is_running
from triage.capture.python.standard.pools import Pools
from triage.capture.python.torch.facts import RankFacts
from triage.capture.python.view import C10D, ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import ObjectUse, Task, Thread

_MOST_DESCRIBED = 2000  # threads
_RUNS_LOOP = ("run_forever", "run_until_complete")


class PythonSample:
    def __init__(self, view: View) -> None:
        self.view, self._heap = view, view.heap
        view.heap.forget()
        self.threads: dict[int, ActorSample] = {}  # by their ids
        self.tasks: dict[int, ActorSample] = {}  # by their addresses
        self.loops: dict[int, Events] = {}  # by the ids of their threads
        self.other_loops: set[int] = set()  # the threads that run gevent's or trio's
        self.listed: list[int] = []
        self.rank: RankFacts | None = None
        for state in view.interpreter.threads():
            if tid := view.surroundings.thread_of(state.pthread, state.native_id):
                # A thread has two states if it entered Python twice.
                thread = self.threads.setdefault(tid, ActorSample([]))
                thread.frames = [*state.frames, *thread.frames]
                thread.holds_gil |= state.holds_gil
                thread.exceptions = state.exceptions
                view.check_sources(state.frames)

    def read_objects(
        self, calls: Mapping[int, Call | None], earlier: "PythonSample | None"
    ) -> None:
        view = self.view
        self._name_threads()
        shown = earlier.shown_by_asyncio() if earlier else {}
        self.listed = list(shown) if any(shown.values()) else tasks.task_addresses(view)
        found = (tasks.task_at(view, address) for address in self.listed[: tasks.MOST_LISTED])
        pending = list(filter(None, found))
        self._find_loops({task.loop for task in pending})
        pools = Pools(view, self.threads, list(self.loops.values()))
        for tid, thread in list(self.threads.items())[:_MOST_DESCRIBED]:
            for frame in thread.frames[:-1]:
                frame.is_handler = not view.is_standard(frame) and runs_handler(frame)
            thread_waits.read_wait(view, thread, calls.get(tid), pools)
            thread.uses += (*holds(view, thread.frames), *pools.uses(thread))
            waiting = len(view.library_call(thread.frames)) if thread.awaited else 0
            thread.ahead = _beyond_wait(view.since_fork(thread.frames), waiting, thread.subject)
            thread.callbacks = pools.backlog(thread)
        for tid, events in self.loops.items():
            ours = [task for task in pending if task.loop == events.loop]
            self._read_loop(tid, events, ours, shown, pools)
        packages = imported_by(view)
        for loop in (each for p in packages if p.loops for each in p.loops(view, self.threads)):
            self._read_other_loop(loop)
        threads = [(seen, calls.get(tid)) for tid, seen in self.threads.items()][:_MOST_DESCRIBED]
        read_service(view, packages, [*threads, *((seen, None) for seen in self.tasks.values())])
        self._pass_deadlines_on()
        if view.interpreter.module(C10D):
            from triage.capture.python.torch.rank import read_rank

            self.rank = read_rank(view, self.threads.values())
        shared = earlier.shared_objects() if earlier else set()
        for seen in self.actors():
            if seen.awaited:
                private = seen.awaited.key not in shared and self._is_private(seen)
                seen.awaited = replace(in_context(view, seen, seen.awaited), private=private)

    def shared_objects(self) -> set[str]:
        return {s.awaited.key for s in self.actors() if s.awaited and not s.awaited.private}

    def shown_by_asyncio(self) -> dict[int, int]:
        """Maps each task that was chosen to the number of others that it stands for."""
        chosen = ((address, seen.task) for address, seen in self.tasks.items())
        return {
            address: t.unlisted for address, t in chosen if t and t.loop not in self.other_loops
        }

    def of(self, thread: Thread) -> ActorSample | None:
        if thread.task:
            return self._tasks_by_key.get(thread.task.key)
        return self.threads.get(thread.tid or 0)

    @property
    def is_forked(self) -> bool:
        stacks = (thread.frames for thread in self.threads.values())
        return any(self.view.since_fork(frames) != frames for frames in stacks)

    @cached_property
    def _tasks_by_key(self) -> dict[str, ActorSample]:
        return {seen.task.key: seen for seen in self.tasks.values() if seen.task}

    def actors(self) -> Iterator[ActorSample]:
        yield from self.threads.values()
        yield from self.tasks.values()

    def _name_threads(self) -> None:
        heap, view = self._heap, self.view
        for ident, thread in heap.pairs(
            view.interpreter.module_globals("threading").get("_active", 0)
        ):
            tid = view.surroundings.thread_of(heap.integer(ident) or 0, None)
            if tid in self.threads and not heap.is_a(thread, "threading._DummyThread"):
                self.threads[tid or 0].name = heap.text(heap.get(thread, "_name"))

    def _find_loops(self, with_tasks: set[int]) -> None:
        heap, view = self._heap, self.view
        for tid, thread in self.threads.items():
            frames = view.since_fork(thread.frames)
            runs = (
                f.self for f in frames if view.is_in(f, "asyncio/base_events.py", "run_forever")
            )
            if loop := next(runs, 0):
                self.loops[tid] = Events(heap, loop)
        # A native or a patched loop has no such frame, but the frame that started it has the loop.
        for loop in with_tasks - {events.loop for events in self.loops.values()}:
            may_run = heap.is_a(loop, LOOP) and is_running(heap, loop)
            for tid, thread in self.threads.items() if may_run else ():
                if tid not in self.loops and self._loop_frame(thread.frames, loop) is not None:
                    self.loops[tid] = Events(heap, loop)
                    break
            # Inside a greenlet, a thread shows none of the frames of its loop.
            ident = heap.integer(heap.get(loop, "_thread_id")) or 0
            runner = view.surroundings.thread_of(ident, None)
            if runner in self.threads and view.interpreter.module("greenlet"):
                self.loops.setdefault(runner or 0, Events(heap, loop))

    def _loop_frame(self, frames: list[PyFrame], loop: int) -> int | None:
        """The innermost frame that waits for the loop to stop."""
        heap = self._heap
        for index, frame in enumerate(frames):
            has_it = loop in (*frame.stack, frame.self, heap.get(frame.self, "_loop"))
            starts = not frame.code.names.isdisjoint(_RUNS_LOOP)
            if has_it and (starts or frame.code.short_name in _RUNS_LOOP):
                return index
        return None

    def _read_loop(
        self,
        tid: int,
        events: Events,
        pending: list[tasks.TaskObject],
        shown: dict[int, int],
        pools: Pools,
    ) -> None:
        view, heap, thread = self.view, self._heap, self.threads[tid]
        boundary = self._loop_frame(thread.frames, events.loop) or 0
        outer = view.since_fork(thread.frames)[boundary:]
        awaited = (f.variables.get(name, 0) for f in outer[:3] for name in ("future", "task"))
        main = next((each for each in awaited if heap.is_a(each, *primitives.TASKS)), 0)
        thread.uses.append(ObjectUse(view.key(events.loop), "runs"))
        thread.uses += self._listening(events)
        thread.callbacks += callbacks_in(heap, events.loop)
        on_stack = {frame.address for frame in thread.frames}
        suspended = []
        for task in pending:
            if task.frames and task.frames[-1].address in on_stack:
                thread.uses.append(ObjectUse(view.key(task.address), "runs"))
                thread.callbacks += callbacks_of(heap, task.address)
                thread.in_task = True
            else:
                suspended.append(task)
        if not any(shown.values()):
            shown = tasks.chosen(view, suspended, _Needs(view, suspended))
        for task in (task for task in suspended if task.address in shown):
            seen = self.tasks[task.address] = ActorSample(
                task.frames, tasks.task_name(view, task.address)
            )
            view.check_sources(task.frames)
            task_waits.read_wait(view, task, seen, events, pools)
            key = view.key(task.address)
            seen.task = Task(key, tid, task.address == main, shown[task.address], seen.position)
            seen.uses += (ObjectUse(key, "runs"), *holds(view, task.frames))
            waiting = len(view.library_call(task.frames)) if seen.awaited else 0
            seen.ahead = _beyond_wait(task.frames, waiting, seen.subject)
            seen.callbacks = callbacks_of(heap, task.address)
            if task.address == main:  # what follows the loop, follows this task
                seen.ahead += outer
                thread.ahead = [frame for frame in thread.ahead if frame not in outer]

    def _read_other_loop(self, loop: Loop) -> None:
        view, thread = self.view, self.threads[loop.tid]
        self.other_loops.add(loop.tid)
        thread.uses.append(ObjectUse(view.key(loop.address), "runs"))
        thread.in_task = loop.in_task
        objects = [
            tasks.TaskObject(t.address, loop.address, 0, 0, t.frames) for t in loop.suspended
        ]
        shown = tasks.chosen(view, objects, _Needs(view, objects))
        for address, frames, name in (task for task in loop.suspended if task.address in shown):
            seen = self.tasks[address] = ActorSample(frames, name)
            view.check_sources(frames)
            loop.read_wait(address, seen)
            key = view.key(address)
            seen.task = Task(key, loop.tid, address == loop.main, shown[address], seen.position)
            seen.uses += (ObjectUse(key, "runs"), *holds(view, frames))
            seen.ahead = list(dropwhile(view.is_library, frames)) or frames
            if address == loop.main and not loop.in_task:  # what follows the loop, follows this
                seen.ahead += (frame for frame in thread.ahead if not view.is_library(frame))
                thread.ahead = []

    def _listening(self, events: Events) -> list[ObjectUse]:
        targets = {self.view.surroundings.target_of(number) for number, _ in events.watched[:64]}
        return [ObjectUse(each, "serves") for each in sorted(targets) if each.startswith("socket:")]

    def _pass_deadlines_on(self) -> None:
        """A task that is cancelled cancels what it awaits."""
        pending = [(s, s.awaited) for s in self.tasks.values() if s.awaited and s.awaited.timed]
        while pending:
            parent, wait = pending.pop()
            # asyncio.wait leaves that to its caller.
            by_hand = any("cancel" in frame.code.names for frame in parent.frames[2:3])
            cancels = wait.kind == "task" and (wait.type != "asyncio.wait" or by_hand)
            for child in filter(None, map(self._tasks_by_key.get, wait.parts if cancels else ())):
                if child.reading:
                    child.reading = replace(child.reading, timed=True)
                if child.awaited and not child.awaited.timed:
                    child.awaited = replace(child.awaited, timed=True, timeout=wait.timeout)
                    pending.append((child, child.awaited))

    def _is_private(self, seen: ActorSample) -> bool:
        wait = seen.awaited
        is_local = wait and wait.key == self.view.key(seen.subject) and not wait.timed
        if not (wait and is_local and seen.sleeps_on) or set(wait.parts) - {wait.key}:
            return False
        if any(frame.in_greenlet for frame in seen.frames):  # the depth of its stack is not known
            return False
        if not seen.task:
            return privacy.is_private_to_thread(self._heap, seen.sleeps_on, seen.frames)
        # Whoever completed the future meanwhile has let go of it, too.
        is_private = privacy.is_private_to_task(self._heap, seen.sleeps_on, seen.frames)
        return is_private and is_pending(self._heap, seen.sleeps_on)


class _Needs:
    """The tasks that one task waits for: one of each stack, or the holders of its lock."""

    def __init__(self, view: View, among: list[tasks.TaskObject]) -> None:
        self._view, self._among = view, among

    def __call__(self, task: tasks.TaskObject) -> list[int]:
        library = self._view.library_call(task.frames)
        children = task_waits.children_of(self._view, task.waiter, library)[1]
        wants_lock = library and self._view.is_in(library[0], "asyncio/locks.py", "acquire")
        return [*children[:2], *(self._holders.get(library[0].self, [])[:8] if wants_lock else ())]

    @cached_property
    def _holders(self) -> dict[int, list[int]]:
        holders: dict[int, list[int]] = {}
        for task in self._among:
            for entered in (each for frame in task.frames for each in frame.entered):
                holders.setdefault(entered.manager, []).append(task.address)
        return holders


def _beyond_wait(frames: list[PyFrame], waiting: int, subject: int) -> list[PyFrame]:
    """Drops the library's frames that are the wait itself."""
    last = max((i for i, frame in enumerate(frames[:waiting]) if frame.self == subject), default=-1)
    return frames[last + 1 :]
