"""Gives the threads of a process their frames, and their locks names. Shared by live and core."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from triage.capture.elf.image import AT_BASE, Image, Task
from triage.capture.python.reader import PythonProcess, PythonThread
from triage.capture.source_files import SourceFiles
from triage.capture.stacks.extension_frames import at_cython_line, with_binding_names
from triage.capture.waits.priority_mutex import with_mutex
from triage.catalogue import Catalogue
from triage.model.kinds import LOCKS
from triage.model.snapshot import Frame, ObjectUse, Reading, Thread
from triage.parse.frames.interleave import interleaved
from triage.parse.frames.symbols import tidied
from triage.sourcefile import source_line, source_lines

_NAMED_KINDS = LOCKS - {"python-lock"}
_OF_LIBC = ("mutex", "read-lock", "write-lock", "once", "join")
_OBJECT_REACH = 64  # a pointer this far before a lock is taken to be to the object around it
_MOST_MENTIONED = 32
_SAVED_WORDS = 24  # of stack: the frames of glibc's pthread_mutex_lock and its callee


class ThreadFrames:
    def __init__(
        self,
        image: Image,
        catalogue: Catalogue,
        sources: SourceFiles,
        tids: Mapping[int, int],  # from the ids that the process sees to ours
    ) -> None:
        self._tids = tids
        self._image, self._catalogue, self._sources = image, catalogue, sources
        self._sourced: dict[Frame, Frame] = {}
        self._stacks: dict[int, tuple[Frame, ...]] = {}

    def threads(
        self,
        threads: tuple[Thread, ...],
        tasks: Mapping[int, Task],
        native: Mapping[int, tuple[Frame, ...]],
        python: PythonProcess,
    ) -> tuple[Thread, ...]:
        """The tasks of its event loops follow the threads."""
        threads = self._with_refused_mutexes(threads, tasks)
        readings = [thread.reading for thread in threads if thread.reading]
        gil_was_read = any(reading.kind == "gil" for reading in readings)
        locks = [r for r in readings if r.kind in _NAMED_KINDS and not r.owner]
        results = [r for r in readings if r.kind == "future"]
        ownerless = [r.address for r in (*locks, *results) if r.address]
        contended = list(dict.fromkeys(ownerless))[:_MOST_MENTIONED]
        result = []
        for thread in threads:
            tid = thread.tid or 0
            frames = self._with_sources(native.get(tid, ()))
            thread = replace(
                thread,
                frames=frames,
                reading=thread.reading and self._named(thread.reading, frames),
                mentions=self._mentions(tasks[tid], contended)
                if contended and tid in tasks
                else (),
            )
            if seen := python.threads.get(tid):
                thread = self._with_python(thread, seen)
            result.append(replace(thread, gil=None) if gil_was_read else thread)
        asleep = {thread.tid: thread.reading.since for thread in threads if thread.reading}
        for seen in python.tasks:
            task = self._with_python(seen.facts, seen)
            # A task has waited at least for as long as its loop has slept.
            since = asleep.get(task.task.loop) if task.task else None
            if task.reading and task.reading.since is None:
                task = replace(task, reading=replace(task.reading, since=since))
            result.append(task)
        return tuple(result)

    def _with_python(self, thread: Thread, seen: PythonThread) -> Thread:
        facts, reading = seen.facts, thread.reading
        frames = interleaved(
            thread.frames, [list(map(self._with_source, run)) for run in seen.runs]
        )
        frames = with_binding_names(frames, seen.frames, self._image, self._catalogue)
        if reading and facts.reading and facts.reading.attempt and reading.kind != "gil":
            # The kernel only sees how long the latest poll has lasted.
            asleep_for = reading.since if reading.steady and facts.reading.steady else None
            since = max(facts.reading.since or 0, asleep_for or 0)
            reading = replace(facts.reading, since=since or None)
        elif (
            reading
            and facts.reading
            and not facts.task
            and reading.address == facts.reading.address
        ):
            in_python = facts.reading
            restless = reading.restless or in_python.restless
            reading = replace(
                reading,
                kind=in_python.kind,
                owner=in_python.owner,
                peers=in_python.peers,
                restless=restless,
            )
        if reading and reading.restless and seen.has_moved:  # a new lock at the old one's address
            reading = replace(reading, steady=False, restless=False)
        is_asleep = reading is not None and reading.kind not in (None, "gil")
        has_just_woken = reading is not None and reading.kind is None and not reading.busy
        polls_again = has_just_woken and facts.awaits is not None and facts.awaits.timed
        return replace(
            thread,
            name=facts.name or thread.name,
            frames=frames,
            gil=facts.gil,
            reading=reading,
            awaits=facts.awaits if is_asleep or polls_again else None,
            uses=tuple(placed_among(frames, facts.uses)),
            request=facts.request,
            query=facts.query,
            in_task=facts.in_task,
            collective=facts.collective,
            handling=facts.handling,
        )

    def _with_refused_mutexes(
        self, threads: tuple[Thread, ...], tasks: Mapping[int, Task]
    ) -> tuple[Thread, ...]:
        readings = {t.tid: t.reading for t in threads if t.tid and t.reading}
        for tid in [tid for tid in tasks if tid in readings and readings[tid].refused]:
            # A callee that needs the register has saved it just above the stack pointer.
            held = (
                *self._image.machine.words(tasks[tid].registers),
                *tasks[tid].words[:_SAVED_WORDS],
            )
            readings[tid] = with_mutex(tid, readings, held, self._image.memory, self._tids)
        return tuple(replace(t, reading=readings.get(t.tid or 0)) for t in threads)

    def _named(self, reading: Reading, frames: tuple[Frame, ...]) -> Reading:
        reading = self._confirmed(reading, frames)
        if reading.kind not in _NAMED_KINDS or reading.address is None:
            return reading
        if symbol := self._image.symbol_at(reading.address, code=False):
            name, offset = tidied(symbol[0]), symbol[1]
            return replace(reading, symbol=f"{name}+{offset}" if offset else name)
        return reading

    def _confirmed(self, reading: Reading, frames: tuple[Frame, ...]) -> Reading:
        """Any data can have the shape of one of libc's locks, but only libc waits for those."""
        if reading.kind not in _OF_LIBC or not (reading.owner or reading.kind == "once"):
            return reading
        top = frames[0] if frames else Frame()
        meaning = self._catalogue.meaning(top)
        if top.function != "syscall" and ("libc" in meaning.roles or meaning.waits):
            return reading
        is_static = self._image.module_from(AT_BASE) is None
        if top.function is None and is_static and not reading.symbol:
            return replace(reading, guessed=True)
        return replace(reading, kind="futex", symbol=None, owner=None, owner_fate=None)

    def _mentions(self, task: Task, locks: list[int]) -> tuple[int, ...]:
        """A holder keeps a pointer to its lock, to unlock it with."""
        words = {*task.words, *self._image.machine.words(task.registers)}
        return tuple(a for a in locks if not words.isdisjoint(range(a - _OBJECT_REACH, a + 1, 4)))

    def _with_sources(self, frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
        if id(frames) not in self._stacks:
            self._stacks[id(frames)] = tuple(map(self._with_source, frames))
        return self._stacks[id(frames)]

    def _with_source(self, frame: Frame) -> Frame:
        if not (frame.file and frame.line) or self._catalogue.meaning(frame).runtime:
            return frame
        if "standard-source" in self._catalogue.meaning(frame).roles:
            return replace(frame, file=None, line=None)  # the line of what was inlined into it
        if frame not in self._sourced:
            module = self._image.module_at(frame.address or 0)
            if module and module.file and not frame.python:
                self._sources.check_native(frame.file, module.file)
            path = self._sources.path(frame.file)
            is_generated = "cython" in self._catalogue.meaning(frame).roles
            in_pyx = at_cython_line(frame, source_lines(path)) if is_generated else None
            self._sourced[frame] = in_pyx or replace(frame, source=source_line(path, frame.line))
        return self._sourced[frame]


def placed_among(frames: Sequence[Frame], uses: Iterable[ObjectUse]) -> Iterator[ObjectUse]:
    """Renumbers uses that count Python's frames alone."""
    places = [index for index, frame in enumerate(frames) if frame.python]
    for use in uses:
        yield use if use.frame is None else replace(use, frame=places[use.frame])
