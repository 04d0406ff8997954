"""Reads a kernel or gcore core as if it were the process."""

import os
import signal
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from triage.capture.elf.builds import FIRST_PAGE, build_id, is_same_build
from triage.capture.elf.image import AT_PHDR, Image, Task, auxv_value, task_at
from triage.capture.linux.machine import AARCH64, X86_64, Call, Machine
from triage.capture.linux.memory import Mapping, Memory
from triage.capture.linux.target_files import Rights, path_within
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

_MACHINES = {"EM_X86_64": X86_64, "EM_AARCH64": AARCH64}
_INTERRUPTED = {(1 << 64) - code for code in (4, 512, 513, 514, 516)}  # EINTR and ERESTART*
# A note of impossible size is a MemoryError.
_DAMAGE = (ELFError, ConstructError, struct.error, ValueError, OverflowError, MemoryError)
_SVC = bytes.fromhex("010000d4")


@dataclass
class _Core:
    machine: Machine
    loads: list[tuple[int, int, int, int, int]] = field(default_factory=list)  # see `_parse`
    files: list[Mapping] = field(default_factory=list)
    threads: list[tuple[int, int, bytes]] = field(default_factory=list)  # id, signal, registers
    auxv: bytes = b""
    pid: int | None = None
    rights: Rights | None = None
    command: str | None = None
    sent_from_outside: bool = False


@contextmanager
def opened_core(
    path: Path,
    executable: Path | None,
    debuggers: Sequence[Debugger],
    catalogue: Catalogue,
) -> Iterator[Capture]:
    try:
        with path.open("rb") as file:
            core = _parse(file, path)
            main = _executable_path(core)
            moved = {main: str(executable.resolve())} if executable else {}
            if not Path(program := moved.get(main, main)).is_file():
                raise TriageError(
                    f"The core's executable, {program}, is not here. Name it with --exe."
                )
            others = _other_builds(core, file, moved)
            moved |= dict.fromkeys(others, "")  # so that they count as missing
            memory = _memory(core, file, moved)
            capture = _capture(core, memory, moved, str(path), debuggers, catalogue)
            warnings = (*others.values(), *capture.snapshot.warnings)
            yield Capture(replace(capture.snapshot, warnings=warnings), capture.processes)
    except OSError as error:
        raise TriageError(f"Cannot read {path}: {error.strerror}.") from error


def _parse(file: BinaryIO, path: Path) -> _Core:
    cut_short = (
        f"{path} is truncated or damaged. Check `ulimit -c` and the disk, and dump it again."
    )
    if file.read(4) != b"\x7fELF":
        raise TriageError(f"{path} is not an ELF core. Unpack it, or for text use `triage {path}`.")
    try:
        elf = ELFFile(file)
        if elf["e_type"] != "ET_CORE" or elf["e_machine"] not in _MACHINES:
            raise TriageError(f"{path} is not a core of a 64-bit x86 or Arm Linux process.")
        core = _Core(_MACHINES[elf["e_machine"]])
        for segment in elf.iter_segments():
            if (
                segment["p_filesz"]
                and segment["p_offset"] + segment["p_filesz"] > path.stat().st_size
            ):
                raise TriageError(cut_short)
            if segment["p_type"] == "PT_LOAD":
                names = "p_vaddr", "p_memsz", "p_offset", "p_filesz", "p_flags"
                core.loads.append(tuple(segment[name] for name in names))
            elif segment["p_type"] == "PT_NOTE":
                for note in segment.iter_notes():  # type: ignore[attr-defined]
                    _read_note(core, note["n_type"], note["n_descdata"])
    except _DAMAGE as error:
        raise TriageError(cut_short) from error
    if not core.threads:
        raise TriageError(cut_short)
    core.loads.sort()
    return core


def _read_note(core: _Core, kind: object, data: bytes) -> None:
    """Layouts from linux/elfcore.h and fs/binfmt_elf.c."""
    if kind == "NT_PRSTATUS":
        number, tid = struct.unpack_from("<12xh18xi", data)
        core.machine.words(registers := data[112 : 112 + 8 * core.machine.registers])
        core.threads.append((tid, number, registers))
    elif kind == "NT_PRPSINFO":
        user, group, core.pid, command = struct.unpack_from("<16x2Ii28x80s", data)
        core.rights = Rights(user, group)
        core.command = command.rstrip(b"\0 ").decode(errors="replace")
    elif kind == "NT_AUXV":
        core.auxv = data
    elif kind == "NT_SIGINFO" and len(core.threads) <= 1:
        code, sender = struct.unpack_from("<8xi4xi", data)
        core.sent_from_outside = code <= 0 and sender != core.pid
    elif kind == "NT_FILE":
        count, page = struct.unpack_from("<2Q", data)
        rows = struct.iter_unpack("<3Q", data[16 : 16 + 24 * count])
        names = os.fsdecode(data[16 + 24 * count :]).split("\0")
        core.files = [
            Mapping(s, e, "r-xp", o * page, n) for (s, e, o), n in zip(rows, names, strict=False)
        ]


def _executable_path(core: _Core) -> str:
    headers = auxv_value(core.auxv, AT_PHDR)
    return next((m.path for m in core.files if m.start <= headers < m.end), "whose name is unknown")


def _other_builds(core: _Core, file: BinaryIO, moved: dict[str, str]) -> dict[str, str]:
    """Maps each file that has been rebuilt since to a warning. Its names would be wrong."""
    first_pages = {start: (offset, stored) for start, _, offset, stored, _ in core.loads}
    warnings = {}
    for mapping in (each for each in core.files if each.offset == 0):
        offset, stored = first_pages.get(mapping.start, (0, 0))
        loaded = os.pread(file.fileno(), min(stored, FIRST_PAGE), offset)
        here = _located(mapping, moved)
        if here and loaded.startswith(b"\x7fELF") and not is_same_build(here, loaded):
            wanted = f", with the build id {build_id(loaded)}" if build_id(loaded) else ""
            warnings[mapping.path] = (
                f"{here} is not the build that the core was made of, so its frames have no names. "
                f"The file that is wanted is the {base_name(mapping.path)} that ran{wanted}."
            )
    return warnings


def _memory(core: _Core, file: BinaryIO, moved: dict[str, str]) -> Memory:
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
        if mapping is None or (source := _located(mapping, moved)) is None:
            return b""
        with Path(source).open("rb") as mapped:
            return os.pread(mapped.fileno(), size, mapping.offset + address - mapping.start)

    memory = Memory(list(mappings.values()), read)
    return memory


def _located(mapping: Mapping, moved: dict[str, str]) -> str | None:
    path = moved.get(mapping.path, mapping.path)
    return path if path.startswith("/") and Path(path).is_file() else None


def _capture(
    core: _Core,
    memory: Memory,
    moved: dict[str, str],
    path: str,
    debuggers: Sequence[Debugger],
    catalogue: Catalogue,
) -> Capture:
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

    image = Image(machine, memory, core.auxv, lambda mapping: _located(mapping, moved))
    unwinder = Unwinder(image, catalogue, {})
    unwound = unwinder.unwind(tasks.values(), debuggers)
    sources = _sources_of(core, Path(path))
    reader = None
    if cpython.is_loaded(memory):
        surroundings = Surroundings(core.pid or 0, target.python_thread, sources)
        reader = PythonReader(image, surroundings, lambda: calls)
        reader.take_sample()
    python = reader.result() if reader else PythonProcess()
    threads.sort(key=lambda thread: (thread.tid != core.pid, thread.tid))
    thread_frames = ThreadFrames(image, catalogue, sources, target.tids)
    process = Process(
        core.pid,
        thread_frames.threads(tuple(threads), tasks, unwound.frames, python),
        origin="core",
        input=path,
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


def _sources_of(core: _Core, path: Path) -> SourceFiles:
    """A core may claim to be root's, so then whoever owns the file sets the limit."""
    status = path.stat()
    is_users = core.rights is not None and core.rights.user != 0
    rights = core.rights if core.rights and is_users else Rights(status.st_uid, status.st_gid)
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
    in_call = (
        words[10] in _INTERRUPTED
        if machine is X86_64
        else _SVC in target.memory.read(task.pc - 4, 8)
    )
    if not in_call or words[machine.call_number] >> 32:
        return None
    name = machine.calls.get(words[machine.call_number], "other")
    return Call(name, tuple(words[i] for i in machine.call_arguments), words[machine.sp], task.pc)


def _reading(call: Call | None, target: Target) -> Reading:
    reading = call_reading(target, call)
    futex = call and Futex.of(as_first_made(call, target.memory))
    # A core does not say which memory was shared, but the call says that it could be.
    if futex and futex.shared and reading.kind in ("futex", "read-lock", "write-lock"):
        return replace(reading, external=True)
    return (
        replace(reading, steady=False) if reading.kind == "gil" and not reading.owner else reading
    )
