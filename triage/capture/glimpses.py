"""Cheap looks at a live process, which say only who is still where they were."""

import time
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from triage.capture.linux import procfs
from triage.capture.linux.machine import Call
from triage.capture.live import image_of
from triage.capture.python.reader import PythonReader
from triage.capture.python.view import ActorSample, Surroundings
from triage.capture.waits import cpython
from triage.capture.waits.readings import LiveProcess

ActorId = int | str  # a thread's id, or a task's key
_IN_PAGE = 0xFFF  # this much of a stack's address is the same in like threads
_FIRST_RENEWAL, _LONGEST_RENEWAL = 3.0, 600.0  # seconds


class Glimpse(NamedTuple):
    """An actor that gives two equal glimpses has not moved, or has come back to the same place."""

    actor: ActorId
    state: Hashable
    is_exact: bool  # it cannot come back to this state


class ProcessGlimpses:
    """Raises OSError if the process has gone, or is not ours to read."""

    def __init__(self, pid: int) -> None:
        self.pid, self._opened_at = pid, time.monotonic()
        self._open()

    def close(self) -> None:
        self._live.close()

    @property
    def is_python(self) -> bool:
        return self._reader is not None

    def of_threads(self) -> Iterator[tuple[Glimpse, Hashable]]:
        """Asks the kernel alone. Each comes with its place in native code."""
        for tid in procfs.thread_ids(self.pid):
            if sample := procfs.sample(self.pid, tid, self._live.machine):
                call = sample.call
                place = call and (call.name, call.pc, call.sp & _IN_PAGE)
                if call:
                    yield Glimpse(tid, sample.switches, is_exact=True), place
                if not self.is_python:
                    yield Glimpse(tid, place, is_exact=False), place

    def of_python(self) -> Iterator[tuple[Glimpse, Hashable]]:
        """Reads its threads, tasks and requests. Each comes with its Python frames."""
        if time.monotonic() >= self._renew_at or not self._live.has_memory():
            self._reopen()
        if self._reader is None:
            return
        self._live.refresh()
        sample = self._reader.fresh_sample()
        actors: dict[ActorId, ActorSample] = dict(sample.threads.items()) if sample else {}
        for task in sample.tasks.values() if sample else ():
            actors |= {task.task.key: task} if task.task else {}
        for actor, seen in actors.items():
            place = tuple((frame.code.name, frame.unit) for frame in seen.frames)
            if seen.request:  # it may poll or compute, and so be on another line each time
                yield Glimpse(actor, seen.request.key, is_exact=True), place
            else:
                yield Glimpse(actor, seen.position, is_exact=seen.task is not None), place

    def _open(self) -> None:
        self._live = live = LiveProcess(self.pid)
        surroundings = Surroundings(live.pid, live.target.python_thread, live.sources)
        self._reader = None
        if cpython.is_loaded(live.memory):
            self._reader = PythonReader(image_of(live), surroundings, self._calls)
        # A reader keeps what it has learnt of modules and code, which a young process adds to.
        age = time.monotonic() - self._opened_at
        self._renew_at = time.monotonic() + min(max(_FIRST_RENEWAL, 3 * age), _LONGEST_RENEWAL)

    def _reopen(self) -> None:
        old = self._live
        self._open()
        old.close()

    def _calls(self) -> dict[int, Call | None]:
        return {tid: sample.call for tid, sample in self._live.samples.items()}
