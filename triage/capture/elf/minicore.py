"""Writes a small ELF core for a debugger to name frames from: stacks, headers and a link map."""

import struct
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from triage.capture.elf.image import AT_BASE, Image, Task
from triage.capture.elf.modules import PT_DYNAMIC, PT_LOAD, PT_NOTE, Module

_PAGE = 4096
_NT_PRSTATUS, _NT_PRPSINFO, _NT_AUXV, _NT_FILE = 1, 3, 6, 0x46494C45
_AT_HWCAPS = (16, 26)
_DT_DEBUG = 21
_LINK_MAP = 0x2000  # below vm.mmap_min_addr's usual value, so no process has memory there
_SIGSTOP = 19

Chunk = tuple[int, bytes]


def write_core(
    file: BinaryIO,
    image: Image,
    tasks: Sequence[Task],
    paths: Mapping[Module, str],
    extra: list[Chunk],
) -> None:
    """`paths` gives the modules to include, the executable first, and where each can be opened."""
    chunks = [(task.start, task.stack) for task in tasks] + extra + _module_chunks(image, paths)
    chunks = _in_whole_pages(chunks)
    notes = b"".join(
        [
            _note(_NT_PRSTATUS, _status(tasks[0])),
            _note(_NT_PRPSINFO, struct.pack("<24xi12x16s80x", tasks[0].tid, b"snapshot")),
            _note(_NT_AUXV, _without_features(image.auxv)),
            _note(_NT_FILE, _file_table(paths)),
            *(_note(_NT_PRSTATUS, _status(task)) for task in tasks[1:]),
        ]
    )
    # OS ABI 3 is Linux, which lldb cannot tell from a musl program otherwise.
    identity = b"\x7fELF\x02\x01\x01\x03"
    count = len(chunks) + 1
    file.write(
        struct.pack(
            "<16sHHIQQQIHHH6x", identity, 4, image.machine.elf, 1, 0, 64, 0, 0, 64, 56, count
        )
    )
    offset = 64 + 56 * count
    file.write(struct.pack("<II6Q", PT_NOTE, 0, offset, 0, 0, len(notes), 0, 4))
    notes += bytes(-(offset + len(notes)) % _PAGE)
    offset += len(notes)
    for address, data in chunks:
        flags = 5 if image.memory.is_code(address) else 6
        file.write(
            struct.pack("<II6Q", PT_LOAD, flags, offset, address, 0, len(data), len(data), _PAGE)
        )
        offset += len(data)
    file.write(notes)
    file.writelines(data for _, data in chunks)
    file.flush()


def _module_chunks(image: Image, paths: Mapping[Module, str]) -> list[Chunk]:
    memory = image.memory
    chunks = [(_LINK_MAP, _link_map(image, paths))]
    chunks += [
        (m.start, memory.read(m.start, m.end - m.start))
        for m in memory.mappings
        if m.path == "[vdso]"
    ]
    for count, module in enumerate(paths):
        chunks.append((module.start, memory.read(module.start, _PAGE)))
        if dynamic := module.segment(PT_DYNAMIC):
            data = memory.read(dynamic.address, dynamic.size)
            entries = struct.iter_unpack("<2Q", data[: len(data) & ~15])
            # Debuggers find libraries through DT_DEBUG, so it must lead to our link map.
            patched = (
                (tag, _LINK_MAP if tag == _DT_DEBUG and not count else value)
                for tag, value in entries
            )
            chunks.append(
                (dynamic.address, b"".join(struct.pack("<2Q", *entry) for entry in patched))
            )
    return chunks


def _link_map(image: Image, paths: Mapping[Module, str]) -> bytes:
    """struct r_debug and its struct link_map list, from <link.h>.

    The target's own list may be half-built, and it names files as the target sees them. Ours also
    leaves out the libraries that no stack mentions, whose symbols would only cost time.
    """
    size = 40
    loader = image.module_from(AT_BASE)
    data = struct.pack("<5Q", 1, _LINK_MAP + size, 0, 0, loader.start if loader else 0)
    names = b"\0"
    names_at = _LINK_MAP + size * (len(paths) + 1)
    for count, (module, path) in enumerate(paths.items(), 1):
        here, dynamic = _LINK_MAP + size * count, module.segment(PT_DYNAMIC)
        name = names_at + (len(names) if count > 1 else 0)
        following = here + size if count < len(paths) else 0
        previous = here - size if count > 1 else 0
        data += struct.pack(
            "<5Q", module.bias, name, dynamic.address if dynamic else 0, following, previous
        )
        names += path.encode(errors="surrogateescape") + b"\0"
    return data + names + bytes(_PAGE)  # strings are read in blocks


def _file_table(paths: Mapping[Module, str]) -> bytes:
    rows = sorted((mapping, path) for module, path in paths.items() for mapping in module.mappings)
    table = b"".join(struct.pack("<3Q", m.start, m.end, m.offset // _PAGE) for m, _ in rows)
    names = b"".join(path.encode(errors="surrogateescape") + b"\0" for _, path in rows)
    return struct.pack("<2Q", len(rows), _PAGE) + table + names


def _without_features(auxv: bytes) -> bytes:
    """With them, gdb would look for registers that we do not copy, as for pointer signing."""
    entries = struct.iter_unpack("<2Q", auxv[: len(auxv) & ~15])
    return b"".join(struct.pack("<2Q", *entry) for entry in entries if entry[0] not in _AT_HWCAPS)


def _status(task: Task) -> bytes:
    """struct elf_prstatus: pr_cursig at 12, pr_pid at 32, pr_reg at 112."""
    return struct.pack("<12xh18xi76x", _SIGSTOP, task.tid) + task.registers + bytes(8)


def _note(kind: int, content: bytes) -> bytes:
    return struct.pack("<3I8s", 5, len(content), kind, b"CORE") + content + bytes(-len(content) % 4)


def _in_whole_pages(chunks: list[Chunk]) -> list[Chunk]:
    """elfutils takes every segment to begin on a page boundary."""
    merged: list[tuple[int, bytearray]] = []
    for address, data in sorted(chunk for chunk in chunks if chunk[1]):
        if not merged or address >= merged[-1][0] + len(merged[-1][1]):
            merged.append((address - address % _PAGE, bytearray(_PAGE)))
        start, pages = merged[-1]
        pages[address - start : address - start + len(data)] = data
        pages += bytes(-len(pages) % _PAGE)
    return [(start, bytes(pages)) for start, pages in merged]
