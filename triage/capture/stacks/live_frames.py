"""Gives frames to the threads of a live process whose waits have been read."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from triage.capture.elf.image import Image
from triage.capture.linux import obstacles, procfs
from triage.capture.linux.descriptors import Descriptors
from triage.capture.linux.pause import copy_threads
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


def with_frames(
    live: LiveProcess,
    process: Process,
    reader: PythonReader | None,
    image: Image,
    catalogue: Catalogue,
    debuggers: Sequence[Debugger],
    stop: bool,
    warnings: list[str],
) -> tuple[Process, OpenProcess]:
    python = reader.result() if reader else PythonProcess()
    copies = copy_threads(live, stop)
    if copies.refused and not any(task.exact for task in copies.tasks.values()):
        warnings.append(obstacles.refusal_to_stop(live.pid))
    unwinder = Unwinder(image, catalogue)
    unwound = unwinder.unwind(copies.tasks.values(), debuggers)
    warnings += unwound.warnings
    warnings += filter(None, [python.warning])
    unread = list(filter(None, [python.unread]))
    ours = {sample.inner_tid: tid for tid, sample in live.samples.items()}
    source_path = partial(procfs.path_within, live.folder)
    thread_frames = ThreadFrames(image, catalogue, source_path, ours)
    threads = thread_frames.threads(process.threads, copies.tasks, unwound.frames, python)
    if unseen := [str(t.tid) for t in threads if stop and t.reading and not (t.frames or t.task)]:
        which = f"running thread{'s' * (len(unseen) > 1)} {listed(unseen)}"
        warnings.append(obstacles.left_running(which))
        unread += [f"the stack of {which}"] * any(t.is_busy for t in threads if not t.frames)
    framed = replace(
        process,
        unread=(*process.unread, *unread),
        threads=with_steady_frames(threads, copies.tasks, image, unwinder, catalogue),
        tools=tuple(filter(None, [unwound.tool])),
        deaths=tuple(dead_children(live.pid)),
        pause_ms=None if copies.longest_pause is None else round(copies.longest_pause * 1000, 2),
    )
    return framed, OpenProcess(source_path, unwinder, copies.tasks, reader)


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
