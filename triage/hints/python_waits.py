"""What the source around a waiting Python actor's line suggests about its wait and its locks."""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from triage.capture.python.objects import primitives
from triage.capture.python.objects.holds import Hold, holds, holds_of_frame
from triage.capture.python.objects.naming import evaluated
from triage.capture.python.objects.object_waits import programs_frames
from triage.capture.python.sample import PythonSample
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.capture.stacks.thread_frames import placed_among
from triage.hints.budget import Budget
from triage.hints.python_deaths import with_deaths
from triage.hints.python_source import Sources
from triage.model.snapshot import Awaited, Process, Thread
from triage.names import installed_at

_MOST_SIGNALLERS = 4
_CALLERS = 3  # how far out a loop around the wait is looked for


class WaitHints:
    def __init__(self, view: View, sources: Sources) -> None:
        self._view, self._sources = view, sources

    def added_to(self, process: Process, sample: PythonSample, budget: Budget) -> Process:
        anyone_waits = any(thread.awaits for thread in process.threads)
        threads = []
        for thread in process.threads:
            seen = sample.of(thread)
            if seen and budget.has_time():
                thread = self._with_blocked_loop(thread, seen)
                thread = self._with_acquired_locks(thread, seen) if anyone_waits else thread
                thread = replace(thread, awaits=thread.awaits and self._wait(thread.awaits, seen))
            threads.append(thread)
        process = replace(process, threads=tuple(threads))
        # A request that seems to wait for news may wait for one who has died.
        may_poll = any(t.request and t.awaits and t.awaits.signallers for t in threads)
        return with_deaths(process, sample) if may_poll else process

    def _wait(self, awaited: Awaited, seen: ActorSample) -> Awaited:
        """Adds who would signal the object, and whether the wait is in a loop."""
        own = programs_frames(self._view, seen.frames)
        if not own or awaited.capacity or awaited.kind in ("task", "database-lock"):
            return awaited
        # The layers of a framework around it know nothing of its object.
        home = installed_at(own[0].code.file)
        codes = [each.code for each in own if installed_at(each.code.file) in (None, home)]
        name = awaited.name and awaited.name.rpartition(".")[2]
        signallers = self._sources.signallers(codes, awaited.ended_by, name)
        if name is None and awaited.is_own:  # as in `Event().wait()`
            signallers = []
        return replace(
            awaited,
            signallers=None if signallers is None else tuple(signallers[:_MOST_SIGNALLERS]),
            in_loop=any(self._sources.is_in_loop(each.code, each.line) for each in own[:_CALLERS]),
        )

    def _with_blocked_loop(self, thread: Thread, seen: ActorSample) -> Thread:
        """While a callback polls with a sleep, nothing else on its event loop can run."""
        view, reading = self._view, thread.reading
        if reading is None or reading.kind != "sleep" or thread.task or thread.awaits:
            return thread
        callback = list(takewhile(lambda frame: not view.is_standard(frame), seen.frames))
        caller = seen.frames[len(callback) : len(callback) + 1]
        if not any(view.is_in(frame, "asyncio/events.py", "_run") for frame in caller):
            return thread
        if not any(self._sources.is_in_blocking_loop(f.code, f.line) for f in callback):
            return thread
        return replace(thread, reading=replace(reading, kind="loop", restless=True))

    def _with_acquired_locks(self, thread: Thread, seen: ActorSample) -> Thread:
        found = holds(self._view, seen.frames, self._guessed_holds)
        guessed = [use for use in found if use not in seen.uses]
        return replace(thread, uses=(*thread.uses, *placed_among(thread.frames, guessed)))

    def _guessed_holds(self, frame: PyFrame) -> Iterator[Hold]:
        yield from self._held_by_generators(frame)
        for path, line, paired in self._sources.acquisitions(frame.code, frame.line):
            if lock := primitives.lock_behind(self._view.heap, evaluated(frame, path)):
                yield Hold(lock, "took" if paired else "doubted", line)

    def _held_by_generators(self, frame: PyFrame) -> Iterator[Hold]:
        """A generator that has yielded inside `with` holds on while the loop over it runs."""
        view = self._view
        generators = (slot for slot in frame.stack if not view.heap.is_a(slot, "coroutine"))
        if not any(map(view.frames.of_generator, generators)):
            return
        loops = self._sources.loops_around(frame.code, frame.line)
        # Each loop and each `with` keeps a slot or two. Those above may be stale.
        for slot in frame.stack[: 2 * (len(loops) + len(frame.entered))] if loops else ():
            inner = view.frames.of_generator(slot)
            if inner and not view.heap.is_a(slot, "coroutine"):
                yield from (Hold(h.lock, "took", loops[0]) for h in holds_of_frame(view, inner))
