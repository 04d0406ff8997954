"""Reads a kernel or gcore core as if it were the process."""

import errno
import os
import signal
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from triage.capture.core.files import CoreFiles, Search
from triage.capture.core.notes import Core, executable_path, parse_core
from triage.capture.core.unpacking import unpacked
from triage.capture.elf.builds import FIRST_PAGE
from triage.capture.elf.call_frames import CallFrames
from triage.capture.elf.image import Image, Task, task_at
from triage.capture.linux.machine import X86_64, Call
from triage.capture.linux.memory import Mapping, Memory
from triage.capture.linux.target_files import Rights, path_under, path_within
from triage.capture.opened import Capture, OpenProcess
from triage.capture.python.reader import PythonProcess, PythonReader
from triage.capture.python.torch.facts import with_ranks
from triage.capture.python.view import Surroundings
from triage.capture.source_files import SourceFiles
from triage.capture.stacks.debuggers import Debugger
from triage.capture.stacks.thread_frames import ThreadFrames
from triage.capture.stacks.unwind import Unwinder
from triage.capture.waits import cpython
from triage.capture.waits.futex import Futex, Target
from triage.capture.waits.readings import call_reading
from triage.capture.waits.restarts import as_first_made
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.snapshot import Process, Reading, Snapshot, Thread
from triage.names import base_name

_INTERRUPTED = {(1 << 64) - code for code in (4, 512, 513, 514, 516)}  # EINTR and ERESTART*
_TIMED_OUT = (1 << 64) - errno.ETIMEDOUT
_SVC = bytes.fromhex("010000d4")


@contextmanager
def opened_core(
    path: Path, search: Search, debuggers: Sequence[Debugger], catalogue: Catalogue
) -> Iterator[Capture]:
    search.check()
    try:
        with unpacked(path) as file:
            core = parse_core(file, path)
            files = CoreFiles(search, executable_path(core), _first_pages(core, file))
            memory = _memory(core, file, files)
            image = Image(
                core.machine, memory, core.auxv, lambda m: files.located(m.path), files.debug_file
            )
            capture = _capture(core, image, _sources_of(core, path, search), debuggers, catalogue)
            yield Capture(_with_lacks(capture.snapshot, files, path), capture.processes)
    except OSError as error:
        raise TriageError(f"Cannot read {path}: {error.strerror}.") from error


def _first_pages(core: Core, file: BinaryIO) -> dict[str, bytes]:
    loads = {start: (offset, stored) for start, _, offset, stored, _ in core.loads}
    pages = {}
    for mapping in (each for each in core.files if each.offset == 0 and each.start in loads):
        offset, stored = loads[mapping.start]
        if stored and mapping.path not in pages:
            pages[mapping.path] = os.pread(file.fileno(), min(stored, FIRST_PAGE), offset)
    return pages


def _with_lacks(snapshot: Snapshot, files: CoreFiles, path: Path) -> Snapshot:
    (process,) = snapshot.processes
    unread = (*process.unread, *(f"the code of {base_name(each)}" for each in files.missing))
    processes = (replace(process, input=str(path), unread=unread),)
    return Snapshot(processes, warnings=(*files.warnings(), *snapshot.warnings))


def _memory(core: Core, file: BinaryIO, files: CoreFiles) -> Memory:
    # gcore leaves out the mappings that it can get from files, code among them.
    mappings = {mapping.start: mapping for mapping in core.files}
    for start, size, _, _, flags in core.loads:
        offset, path = mappings[start][3:5] if start in mappings else (0, "")
        mappings[start] = Mapping(
            start, start + size, "r-xp" if flags & 1 else "rw-p", offset, path
        )

    def read(address: int, size: int) -> bytes:
        index = bisect_right(core.loads, address, key=lambda load: load[0]) - 1
        start, _, offset, stored, _ = core.loads[index] if index >= 0 else (0,) * 5
        if address < start + stored:
            return os.pread(
                file.fileno(), min(size, start + stored - address), offset + address - start
            )
        mapping = memory.mapping_at(address)
        if mapping is None or (source := files.located(mapping.path)) is None:
            return b""
        with Path(source).open("rb") as mapped:
            return os.pread(mapped.fileno(), size, mapping.offset + address - mapping.start)

    memory = Memory(list(mappings.values()), read)
    return memory


def _capture(
    core: Core,
    image: Image,
    sources: SourceFiles,
    debuggers: Sequence[Debugger],
    catalogue: Catalogue,
) -> Capture:
    memory = image.memory
    machine = core.machine
    tasks = {
        tid: task_at(tid, registers, machine, memory, True) for tid, _, registers in core.threads
    }
    target = Target(machine, memory, {tid: tid for tid in tasks})
    target.tids = {_own_id(task, target): tid for tid, task in tasks.items()}
    calls = {tid: _call(task, target) for tid, task in tasks.items()}
    threads = [Thread(tid, reading=_reading(call, target)) for tid, call in calls.items()]
    first_signal = core.threads[0][1]
    if first_signal in set(signal.Signals) and not core.sent_from_outside:
        threads[0] = replace(threads[0], signal=signal.Signals(first_signal).name)

    unwinder = Unwinder(CallFrames(image), catalogue, {})
    unwound = unwinder.unwind(tasks.values(), debuggers)
    reader = None
    if cpython.is_loaded(memory):
        surroundings = Surroundings(core.pid or 0, target.python_thread, sources)
        reader = PythonReader(image, surroundings, lambda: calls)
        reader.take_sample()
    python = reader.result() if reader else PythonProcess()
    threads.sort(key=lambda thread: (thread.tid != core.pid, thread.tid))
    thread_frames = ThreadFrames(image, catalogue, sources, target.tids)
    framed = thread_frames.threads(tuple(threads), tasks, unwound.frames, python)
    process = Process(
        core.pid,
        tuple(_between_wakeups(thread, catalogue) for thread in framed),
        origin="core",
        tools=tuple(filter(None, [unwound.tool])),
        command=core.command,
        complete=True,
        python_version=python.version,
        unread=tuple(filter(None, [python.unread])),
    )
    if reader and reader.rank:
        (process,) = with_ranks([process], {process.pid: reader.rank})
    snapshot = Snapshot((process,), warnings=(*unwound.warnings, *sources.warnings()))
    return Capture(snapshot, [OpenProcess(sources.path, unwinder, tasks, reader)])


def _between_wakeups(thread: Thread, catalogue: Catalogue) -> Thread:
    """A waiter for the GIL wakes every 5 ms. If a core catches it so, only its stack counts."""
    is_awake = thread.reading is not None and thread.reading.kind is None
    if is_awake and any(catalogue.meaning(frame).waits == "gil" for frame in thread.frames):
        return replace(thread, reading=None)
    return thread


def _sources_of(core: Core, path: Path, search: Search) -> SourceFiles:
    """A core may claim to be root's, so then whoever owns the file sets the limit."""
    status = path.stat()
    is_users = core.rights is not None and core.rights.user != 0
    rights = core.rights if core.rights and is_users else Rights(status.st_uid, status.st_gid)
    if search.sysroot:
        return SourceFiles(partial(path_under, str(search.sysroot), rights), status.st_mtime)
    return SourceFiles(partial(path_within, "/proc/self", rights), status.st_mtime)


def _own_id(task: Task, target: Target) -> int:
    """gcore records the ids outside a PID namespace, and locks hold those inside it."""
    if target.machine is not X86_64:
        return task.tid
    pthread = target.machine.words(task.registers)[21]  # fs_base
    return target.memory.u32(pthread + target.machine.pthread_tid[target.musl]) or task.tid


def _call(task: Task, target: Target) -> Call | None:
    machine = target.machine
    words = machine.words(task.registers)
    # On x86-64 rax says that a call was interrupted; on aarch64 the pc is moved back onto it.
    result = words[10] if machine is X86_64 else None
    if result is None:
        in_call = _SVC in target.memory.read(task.pc - 4, 8)
    else:
        in_call = result in _INTERRUPTED or result == _TIMED_OUT
    if not in_call or words[machine.call_number] >> 32:
        return None
    name = machine.calls.get(words[machine.call_number], "other")
    call = Call(name, tuple(words[i] for i in machine.call_arguments), words[machine.sp], task.pc)
    # A timeout ends a wait, except that for the GIL, which is made again until the GIL is free.
    if result == _TIMED_OUT and call_reading(target, call).kind != "gil":
        return None
    return call


def _reading(call: Call | None, target: Target) -> Reading:
    reading = call_reading(target, call)
    futex = call and Futex.of(as_first_made(call, target.memory))
    # A core does not say which memory was shared, but the call says that it could be.
    if futex and futex.shared and reading.kind in ("futex", "read-lock", "write-lock"):
        return replace(reading, external=True)
    return (
        replace(reading, steady=False) if reading.kind == "gil" and not reading.owner else reading
    )
