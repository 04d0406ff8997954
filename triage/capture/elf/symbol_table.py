"""Names the functions and variables of an ELF file."""

import os
import re
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, NamedTuple

from triage.parse.frames.symbols import demangled

_OBJECT, _FUNCTION = 1, 2
_NO_BITS = 8  # SHT_NOBITS
_STRINGS = {".symtab": ".strtab", ".dynsym": ".dynstr"}
_SECTION = struct.Struct("<II8xQQQ24x")  # Elf64_Shdr
_LARGEST_SEARCHED = 64 << 20
_UNREADABLE = (OSError, OverflowError, struct.error)


class _Section(NamedTuple):
    name: int
    type: int
    address: int
    offset: int
    size: int


class SymbolTable:
    def __init__(self, table: bytes, names: bytes) -> None:
        # Elf64_Sym, unpacked here because pyelftools needs 12 s for libtorch's.
        self._symbols = [
            (value, size, info & 15, name)
            for name, info, _, section, value, size in struct.iter_unpack("<IBBHQQ", table)
            if section and size and info & 15 in (_OBJECT, _FUNCTION)
        ]
        self._symbols.sort(key=itemgetter(0))
        self._names = names

    def at(self, address: int, code: bool) -> tuple[str, int] | None:
        """The demangled symbol that covers an address as linked, and the offset into it."""
        index = bisect_right(self._symbols, address, key=itemgetter(0)) - 1
        if index < 0:
            return None
        value, size, kind, name = self._symbols[index]
        if address >= value + size or kind != (_FUNCTION if code else _OBJECT):
            return None
        text = self._names[name : self._names.find(b"\0", name)].decode(errors="replace")
        return demangled(text), address - value

    def address_of(self, name: str) -> int | None:
        """Returns the address as linked. A name may be stored as the tail of a longer one."""
        ends = re.finditer(re.escape(name.encode()) + b"\0", self._names)
        offsets = {found.start() for found in ends}
        return next((value for value, _, _, at in self._symbols if at in offsets), None)


@lru_cache(maxsize=64)
def symbols_of(path: str, tables: tuple[str, ...] = (".symtab", ".dynsym")) -> SymbolTable:
    """Reads the first of these tables that the file has."""
    for name, strings in ((table, _STRINGS[table]) for table in tables):
        with suppress(KeyError, *_UNREADABLE), Path(path).open("rb") as file:
            sections = _sections(path)
            return SymbolTable(_data(file, sections[name]), _data(file, sections[strings]))
    return SymbolTable(b"", b"")


def exported_address(path: str, name: str) -> int | None:
    return symbols_of(path, (".dynsym", ".symtab")).address_of(name)


@lru_cache(maxsize=64)
def local_address(path: str, name: str) -> int | None:
    return symbols_of(path).address_of(name)


def forget_files() -> None:
    """A file may be replaced while a process is watched."""
    for cached in (symbols_of, local_address, _sections):
        cached.cache_clear()


def section_address(path: str, name: str) -> int | None:
    return section.address if (section := _sections(path).get(name)) else None


def section_data(path: str, name: str) -> bytes:
    with suppress(KeyError, *_UNREADABLE), Path(path).open("rb") as file:
        section = _sections(path)[name]
        return _data(file, section._replace(size=min(section.size, _LARGEST_SEARCHED)))
    return b""


def has_code(path: str) -> bool:
    """A debug file lists the code's section too, but with no content."""
    text = _sections(path).get(".text")
    return text is None or text.type != _NO_BITS


def section_size(path: str, name: str) -> int:
    return section.size if (section := _sections(path).get(name)) else 0


@lru_cache(maxsize=64)
def _sections(path: str) -> dict[str, _Section]:
    """Unpacked here because loading pyelftools would add a tenth to an attach."""
    with suppress(IndexError, *_UNREADABLE), Path(path).open("rb") as file:
        # Elf64_Ehdr: e_shoff, e_shnum and e_shstrndx
        start, count, of_names = struct.unpack("<40xQ12xHH", file.read(64))
        table = _data(file, _Section(0, 0, 0, start, count * _SECTION.size))
        sections = list(map(_Section._make, _SECTION.iter_unpack(table)))
        names = _data(file, sections[of_names])
        return {
            names[each.name : names.find(b"\0", each.name)].decode(errors="replace"): each
            for each in sections
        }
    return {}


def _data(file: BinaryIO, section: _Section) -> bytes:
    """The file is the target's, so a size in it may be anything."""
    return os.pread(
        file.fileno(), min(section.size, os.fstat(file.fileno()).st_size), section.offset
    )
