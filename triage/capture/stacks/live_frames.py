"""Gives frames to the threads of a live process whose waits have been read."""

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from triage.capture.elf.call_frames import CallFrames
from triage.capture.linux import obstacles, procfs
from triage.capture.linux.descriptors import Descriptors
from triage.capture.linux.pause import Copies, copy_threads, unstopped_copy
from triage.capture.opened import OpenProcess
from triage.capture.python.live import dead_children
from triage.capture.python.reader import PythonProcess, PythonReader
from triage.capture.stacks.debuggers import Debugger
from triage.capture.stacks.steady_frames import with_steady_frames
from triage.capture.stacks.thread_frames import ThreadFrames
from triage.capture.stacks.unwind import Unwinder
from triage.capture.waits.readings import LiveProcess
from triage.capture.waits.shared_locks import polled_file_reading
from triage.catalogue import Catalogue
from triage.model.snapshot import Process, Thread
from triage.names import listed

_WALKED_AHEAD = 16  # threads


def load_unwind_tables(live: LiveProcess, call_frames: CallFrames) -> None:
    """Walks the first few waiting threads, so that the rules of their functions are at hand."""
    waiting = (tid for tid, sample in live.samples.items() if sample.call)
    for tid in islice(waiting, _WALKED_AHEAD):
        if task := unstopped_copy(live, tid):
            call_frames.with_frame_pointer(task)


def with_frames(
    live: LiveProcess,
    process: Process,
    reader: PythonReader | None,
    unwinder: Unwinder,
    debuggers: Sequence[Debugger],
    stop: bool,
    warnings: list[str],
) -> tuple[Process, OpenProcess]:
    image, catalogue = unwinder.image, unwinder.catalogue
    python = reader.result() if reader else PythonProcess()
    copies = copy_threads(live, stop)
    if copies.refused and not any(task.exact for task in copies.tasks.values()):
        warnings.append(obstacles.refusal_to_stop(live.pid))
    unwound = unwinder.unwind(copies.tasks.values(), debuggers)
    ours = {sample.inner_tid: tid for tid, sample in live.samples.items()}
    thread_frames = ThreadFrames(image, catalogue, live.sources, ours)
    threads = thread_frames.threads(process.threads, copies.tasks, unwound.frames, python)
    if live.has_memory():
        unread, shortfalls = _lost_frames(live, threads, copies, stop)
        unread += filter(None, [python.unread])
        warnings += filter(None, [*unwound.warnings, python.warning, *shortfalls])
        warnings += live.sources.warnings()
    else:
        unread = [f"process {live.pid} to the end"]
        warnings.append(obstacles.changed_meanwhile(live.pid))
    framed = replace(
        process,
        unread=(*process.unread, *unread),
        threads=with_steady_frames(threads, copies.tasks, image, unwinder, catalogue),
        tools=tuple(filter(None, [unwound.tool])),
        python_version=python.version,
        deaths=tuple(dead_children(live.pid)),
        pause_ms=None if copies.longest_pause is None else round(copies.longest_pause * 1000, 2),
    )
    return framed, OpenProcess(live.sources.path, unwinder, copies.tasks, reader)


def _lost_frames(
    live: LiveProcess, threads: Sequence[Thread], copies: Copies, stop: bool
) -> tuple[list[str], list[str]]:
    """Returns what could not be read, and the warnings that say how to get it."""
    unread, warnings = [], []
    frameless = [t for t in threads if t.reading and not (t.frames or t.task)]
    # A short-lived thread has simply ended.
    if running := [t for t in frameless if procfs.status(live.pid, t.tid)]:
        which = f"running thread{'s' * (len(running) > 1)} {listed([str(t.tid) for t in running])}"
        warnings.append(obstacles.left_running(which, stop))
        if any(thread.is_busy for thread in running):
            unread.append(f"the stack of {which}")
    # musl has no unwind tables, so its frames are guessed with a stop too.
    could_gain = {tid for tid, task in copies.tasks.items() if not (task.exact or live.target.musl)}
    if not stop and any(f.guessed for t in threads if t.tid in could_gain for f in t.frames):
        warnings.append("Some frames are guessed, as nothing was stopped. --stop may give them.")
    if not stop and any(t.reading and t.reading.refused and not t.reading.owner for t in threads):
        warnings.append("Only a thread's registers say which mutex it wants. --stop reads them.")
    return unread, warnings


def with_polled_files(process: Process, catalogue: Catalogue, descriptors: Descriptors) -> Process:
    def with_file(thread: Thread) -> Thread:
        sleeps = thread.reading and thread.reading.kind == "sleep" and not thread.awaits
        meanings = map(catalogue.meaning, thread.frames if sleeps else ())
        if not (thread.reading and any(meaning.waits == "file-lock" for meaning in meanings)):
            return thread
        return replace(
            thread, reading=polled_file_reading(thread.reading, process.pid or 0, descriptors)
        )

    return replace(process, threads=tuple(map(with_file, process.threads)))
