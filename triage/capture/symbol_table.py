"""Names the functions and variables of an ELF file."""

import struct
from bisect import bisect_right
from functools import lru_cache
from operator import itemgetter
from pathlib import Path

from triage.parse.symbols import demangled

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


@lru_cache(maxsize=64)
def symbols_of(path: str) -> SymbolTable:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        with Path(path).open("rb") as file:
            elf = ELFFile(file)
            table = elf.get_section_by_name(".symtab") or elf.get_section_by_name(".dynsym")
            if table is not None:
                return SymbolTable(table.data(), elf.get_section(table["sh_link"]).data())
    except (OSError, ELFError, struct.error):
        pass
    return SymbolTable(b"", b"")
