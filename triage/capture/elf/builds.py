"""Whether a file is the build that a process had loaded. Another would give wrong names."""

import re
import struct
from contextlib import suppress
from pathlib import Path

FIRST_PAGE = 4096  # linkers put the build id here, as it is the page that a core keeps

_BUILD_ID_NOTE = re.compile(b"\x04\0\0\0(.)\0\0\0\x03\0\0\0GNU\0", re.DOTALL)  # the id follows
_HEADER = struct.Struct("<32xQ14xHH")  # Elf64_Ehdr: e_phoff, e_phentsize and e_phnum


def build_id(first_page: bytes) -> str | None:
    note = _BUILD_ID_NOTE.search(first_page)
    return note and first_page[note.end() : note.end() + note[1][0]].hex()


def is_same_build(path: str, loaded: bytes) -> bool:
    """`loaded` is the first page as the process had it. Stripping changes neither of the signs."""
    with suppress(OSError), Path(path).open("rb") as file:
        found = file.read(FIRST_PAGE)
        if wanted := build_id(loaded):
            return build_id(found) == wanted
        return _program_headers(found) == _program_headers(loaded)
    return False


def _program_headers(first_page: bytes) -> bytes:
    """They have the size of each segment, which nearly any edit changes."""
    offset, size, count = _HEADER.unpack_from(first_page.ljust(_HEADER.size, b"\0"))
    return first_page[offset : offset + size * count]
