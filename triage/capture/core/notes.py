"""The segments and the notes of a core."""

import os
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from triage.capture.elf.image import AT_PHDR, auxv_value
from triage.capture.linux.machine import AARCH64, X86_64, Machine
from triage.capture.linux.memory import Mapping
from triage.capture.linux.target_files import Rights
from triage.errors import TriageError

_MACHINES = {"EM_X86_64": X86_64, "EM_AARCH64": AARCH64}
# A note of impossible size is a MemoryError.
_DAMAGE = (ELFError, ConstructError, struct.error, ValueError, OverflowError, MemoryError)


@dataclass
class Core:
    machine: Machine
    loads: list[tuple[int, int, int, int, int]] = field(default_factory=list)  # see `parse_core`
    files: list[Mapping] = field(default_factory=list)
    threads: list[tuple[int, int, bytes]] = field(default_factory=list)  # id, signal, registers
    auxv: bytes = b""
    pid: int | None = None
    rights: Rights | None = None
    command: str | None = None
    sent_from_outside: bool = False


def parse_core(file: BinaryIO, path: Path) -> Core:
    cut_short = (
        f"{path} is truncated or damaged. Check `ulimit -c` and the disk, and dump it again."
    )
    if file.read(4) != b"\x7fELF":
        raise TriageError(f"{path} is not an ELF core. For text, use `triage {path}`.")
    try:
        elf = ELFFile(file)
        if elf["e_type"] != "ET_CORE" or elf["e_machine"] not in _MACHINES:
            raise TriageError(f"{path} is not a core of a 64-bit x86 or Arm Linux process.")
        core = Core(_MACHINES[elf["e_machine"]])
        for segment in elf.iter_segments():
            if (
                segment["p_filesz"]
                and segment["p_offset"] + segment["p_filesz"] > os.fstat(file.fileno()).st_size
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


def _read_note(core: Core, kind: object, data: bytes) -> None:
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


def executable_path(core: Core) -> str:
    headers = auxv_value(core.auxv, AT_PHDR)
    return next((m.path for m in core.files if m.start <= headers < m.end), "whose name is unknown")
