"""An ELF file as it is loaded: where, and what its addresses are called."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from triage.capture.elf.builds import FIRST_PAGE, build_id
from triage.capture.linux.memory import Mapping, Memory

PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_GNU_EH_FRAME = 1, 2, 4, 0x6474E550
_PF_W = 2
_MOST_DATA = 4 << 20
_SORTED_TABLE = b"\x01\x1b\x03\x3b"  # the encodings that every linker uses in .eh_frame_hdr


class Segment(NamedTuple):
    kind: int
    flags: int
    address: int  # as linked
    size: int


class Module:
    def __init__(
        self, mappings: list[Mapping], memory: Memory, locate: Callable[[Mapping], str | None]
    ) -> None:
        self.mappings, self._memory, self._locate = mappings, memory, locate
        self.path = mappings[0].path.removesuffix(" (deleted)")
        self.start = mappings[0].start
        self.segments = _segments(memory, self.start)
        loads = [segment for segment in self.segments if segment.kind == PT_LOAD]
        self.bias = self.start - (loads[0].address & ~0xFFF if loads else 0)
        self.end = self.bias + max((load.address + load.size for load in loads), default=0)

    @cached_property
    def file(self) -> str | None:
        """A path at which we can open the very file that was mapped."""
        return self._locate(self.mappings[0])

    def segment(self, kind: int) -> Segment | None:
        found = next((segment for segment in self.segments if segment.kind == kind), None)
        return found and found._replace(address=found.address + self.bias)

    def function_start(self, address: int) -> int | None:
        found = self.unwind_entry(address)
        return found[0] if found else None

    def unwind_entry(self, address: int) -> tuple[int, int] | None:
        """Where the function starts and where its unwind rules are, from .eh_frame_hdr."""
        header = self.segment(PT_GNU_EH_FRAME)
        if header is None or self._memory.read(header.address, 4) != _SORTED_TABLE:
            return None

        def entry(index: int) -> tuple[int, int]:
            start, rules = self._memory.unpack("2i", header.address + 12 + 8 * index)
            return header.address + start, header.address + rules

        count = self._memory.u32(header.address + 8)
        index = bisect_right(range(count), address, key=lambda index: entry(index)[0]) - 1
        return entry(index) if index >= 0 else None

    def variables(self) -> Iterator[tuple[int, bytes]]:
        """The module's writable data, as addresses and the bytes there."""
        dynamic = self.segment(PT_DYNAMIC)
        for load in (s for s in self.segments if s.kind == PT_LOAD and s.flags & _PF_W):
            start = load.address + self.bias
            end = start + load.size
            if dynamic and start <= dynamic.address < end:  # a core of ours has its own version
                start = dynamic.address + dynamic.size
            if start < end:
                yield start, self._memory.read(start, min(end - start, _MOST_DATA))

    @cached_property
    def first_page(self) -> bytes:
        return self._memory.read(self.start, FIRST_PAGE)

    @cached_property
    def build_id(self) -> str | None:
        return build_id(self.first_page)


def modules_in(memory: Memory, locate: Callable[[Mapping], str | None]) -> Iterator[Module]:
    parts: list[list[Mapping]] = []
    for mapping in memory.mappings:
        is_files_start = mapping.path.startswith("/") and mapping.offset == 0
        if is_files_start and not _continues(parts, mapping, memory):
            parts.append([mapping])
        elif parts and mapping.path == parts[-1][0].path:
            parts[-1].append(mapping)
    runnable = (each for each in parts if any("x" in m.permissions for m in each))
    modules = (Module(each, memory, locate) for each in runnable)
    return (module for module in modules if module.segments)


def _continues(parts: list[list[Mapping]], mapping: Mapping, memory: Memory) -> bool:
    """A small file's later segments can begin in its first page too, even after a gap."""
    if not parts or parts[-1][0].path != mapping.path:
        return False
    first = parts[-1][0]
    is_whole_file = len(parts[-1]) == 1 and first.permissions.endswith("s")  # mapped to be read
    return not is_whole_file and mapping.start < Module([first], memory, lambda _: None).end


def _segments(memory: Memory, start: int) -> list[Segment]:
    """Elf64_Phdr entries from the mapped header, which is there even if the file is gone."""
    if memory.read(start, 5) != b"\x7fELF\x02":
        return []
    offset, count = memory.u64(start + 32), memory.unpack("H", start + 56)[0]
    headers = (memory.unpack("2I8xQ16xQ", start + offset + 56 * i) for i in range(min(count, 64)))
    return [Segment(*header) for header in headers]
