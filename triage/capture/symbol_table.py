"""Names the functions and variables of an ELF file."""

import re
import struct
from bisect import bisect_right
from contextlib import suppress
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from triage.parse.symbols import demangled

if TYPE_CHECKING:
    from elftools.elf.elffile import ELFFile

_OBJECT, _FUNCTION = 1, 2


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
        """As linked. A name may be stored as the tail of a longer one."""
        ends = re.finditer(re.escape(name.encode()) + b"\0", self._names)
        offsets = {found.start() for found in ends}
        return next((value for value, _, _, at in self._symbols if at in offsets), None)


@lru_cache(maxsize=64)
def symbols_of(path: str, tables: tuple[str, ...] = (".symtab", ".dynsym")) -> SymbolTable:
    """From the first of these tables that the file has."""
    with suppress(*_unreadable()), Path(path).open("rb") as file:
        elf = _elf(file)
        for table in map(elf.get_section_by_name, tables):
            if table is not None:
                return SymbolTable(table.data(), elf.get_section(table["sh_link"]).data())
    return SymbolTable(b"", b"")


def exported_address(path: str, name: str) -> int | None:
    return symbols_of(path, (".dynsym", ".symtab")).address_of(name)


def section_address(path: str, name: str) -> int | None:
    with suppress(*_unreadable()), Path(path).open("rb") as file:
        if (section := _elf(file).get_section_by_name(name)) is not None:
            return int(section["sh_addr"])
    return None


def _elf(file: BinaryIO) -> "ELFFile":
    from elftools.elf.elffile import ELFFile  # slow to load

    return ELFFile(file)


def _unreadable() -> tuple[type[Exception], ...]:
    from elftools.common.exceptions import ELFError

    return OSError, ELFError, struct.error
