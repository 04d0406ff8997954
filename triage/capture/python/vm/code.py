"""A code object: its names, its lines, and the `with` blocks around an instruction."""

import re
import struct
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from triage.capture.python.vm import layouts
from triage.capture.python.vm.heap import Heap

_LINE_ENTRY = re.compile(rb"[\x80-\xff][\0-\x7f]*")
# The forms of an entry, from Objects/locations.md.
_ONE_LINE, _NO_COLUMNS, _LONG = 10, 13, 14
_NO_LINE = -128  # 3.10's delta for code that has none
_MOST_SLOTS = 1 << 12
_DEEPEST = 20  # CO_MAXBLOCKS
_GENERATORS = 0x20 | 0x200  # CO_GENERATOR, CO_ASYNC_GENERATOR


class Block(NamedTuple):
    """An entered `with`."""

    depth: int  # of the value stack; what leaves the block lies on top
    line: int


class _Handler(NamedTuple):
    start: int
    depth: int


class Code:
    """Instructions are counted in units of two bytes."""

    def __init__(self, heap: Heap, address: int) -> None:
        self._heap, self.address = heap, address
        name = heap.member(address, "co_qualname") or heap.member(address, "co_name")
        self.name = heap.text(name) or "?"
        self.file = heap.text(heap.member(address, "co_filename")) or ""
        self.first_line = heap.member(address, "co_firstlineno")
        self.stack_size = min(max(heap.member(address, "co_stacksize"), 0), _MOST_SLOTS)
        self.start = address + heap.type_of(address).size  # from 3.11, of its bytecode
        self._blocks: dict[int, list[Block]] = {}

    @cached_property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]

    @cached_property
    def is_generator(self) -> bool:
        return bool(self._heap.member(self.address, "co_flags") & _GENERATORS)

    @cached_property
    def variables(self) -> list[tuple[str, bool]]:
        """The name of each slot of a frame, and whether it holds a cell."""
        heap = self._heap
        if heap.version >= 11:
            names = self._identifiers(self._beside_file(layouts.LOCAL_NAMES))
            kinds = heap.data(self._beside_file(layouts.LOCAL_KINDS))
            cells = (bool(kind & layouts.IS_CELL) for kind in kinds)
            return list(zip(names, cells, strict=False))
        return [
            (name, table != "co_varnames")
            for table in ("co_varnames", "co_cellvars", "co_freevars")
            for name in self._identifiers(heap.member(self.address, table))
        ]

    @cached_property
    def names(self) -> frozenset[str]:
        """The globals and attributes that it uses."""
        return frozenset(self._identifiers(self._heap.member(self.address, "co_names")))

    @cached_property
    def nested(self) -> list[int]:
        """The code of the functions, classes and comprehensions that are written inside it."""
        constants = self._heap.items(self._heap.member(self.address, "co_consts"), _MOST_SLOTS)
        return [each for each in constants if self._heap.type_of(each).name == "code"]

    def line(self, unit: int) -> int:
        index = bisect_right(self._spans, unit, key=itemgetter(0))
        return self._spans[min(index, len(self._spans) - 1)][1]

    def fits(self, source: list[str]) -> bool:
        """Whether these can be the lines that it was compiled from."""
        numbers = {self.first_line, *(line for _, line in self._spans if line > 0)}
        if max(numbers) > len(source):
            return False
        is_function = self.short_name.isidentifier()
        # A module's first line may be a comment, and has no code of its own.
        with_code = (source[n - 1].lstrip() for n in numbers if is_function or n > self.first_line)
        if any(not line or line.startswith("#") for line in with_code):
            return False
        heading = source[self.first_line - 1].lstrip()
        return not is_function or heading.startswith("@") or self.short_name in heading

    def blocks_around(self, unit: int) -> list[Block]:
        """Returns the innermost first. From 3.11 they are found in the exception table."""
        if unit not in self._blocks:
            self._blocks[unit] = list(self._handling(unit))
        return self._blocks[unit]

    @cached_property
    def with_lines(self) -> dict[int, int]:
        """Before 3.11: from a handler, as the block stack has it, to the line of its `with`."""
        lines, extension = {}, 0
        operations = self._heap.data(self._heap.member(self.address, "co_code"))
        for unit, (opcode, low) in enumerate(zip(operations[::2], operations[1::2], strict=False)):
            if opcode in layouts.SETUP_WITH:
                after = (unit + 1) * (2 if self._heap.version == 9 else 1)
                lines[after + (extension | low)] = self.line(unit)
            extension = (extension | low) << 8 if opcode == layouts.EXTENDED_ARG else 0
        return lines

    def _handling(self, unit: int) -> Iterator[Block]:
        """Only a `with` has a handler whose own handler is two deeper. Tracing hides opcodes."""
        handler = self._handler_of(unit)
        for _ in range(3 * _DEEPEST):
            if handler is None:
                return
            outer = self._handler_of(handler.start)
            if outer and outer.depth == handler.depth + 2:
                yield Block(handler.depth, self.line(handler.start + 1))
            handler = outer

    def _handler_of(self, unit: int) -> _Handler | None:
        for first, length, start, depth_and_flag in self._handlers:
            if first <= unit < first + length:
                return _Handler(start, depth_and_flag >> 1)
        return None

    @cached_property
    def _handlers(self) -> list[tuple[int, ...]]:
        """Start, length, handler and depth, from Objects/exception_handling_notes.txt."""
        numbers, value = [], 0
        for byte in self._heap.data(self._heap.member(self.address, "co_exceptiontable")):
            value = (value << 6 | byte & 63) & 0xFFFFFFFF
            if not byte & 64:
                numbers.append(value)
                value = 0
        return [tuple(numbers[at : at + 4]) for at in range(0, len(numbers) - 3, 4)]

    @cached_property
    def _line_table(self) -> bytes:
        heap = self._heap
        if heap.version >= 11:
            return heap.data(self._beside_file(layouts.LINE_TABLE))
        name = "co_linetable" if heap.version == 10 else "co_lnotab"
        return heap.data(heap.member(self.address, name))

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        """For each run of instructions, the unit at which it ends and its line."""
        spans = self._spans_by_entries() if self._heap.version >= 11 else self._spans_by_pairs()
        return list(spans) or [(0, self.first_line)]

    def _spans_by_pairs(self) -> Iterator[tuple[int, int]]:
        """A pair's delta belongs after its bytes up to 3.9, and to them in 3.10."""
        line, end, table = self.first_line, 0, self._line_table
        is_old = self._heap.version < 10
        for size, delta in struct.iter_unpack("Bb", table[: len(table) & ~1]):
            end += size
            before = line
            line += delta if is_old or delta != _NO_LINE else 0
            if size:
                yield (end + 1) // 2, before if is_old else line
        if is_old:
            yield end, line

    def _spans_by_entries(self) -> Iterator[tuple[int, int]]:
        line, end = self.first_line, 0
        for found in _LINE_ENTRY.finditer(self._line_table):
            first, form = found[0][0], found[0][0] >> 3 & 15
            if form in (_NO_COLUMNS, _LONG):
                line += _signed_varint(found[0][1:7])
            elif _ONE_LINE <= form < _NO_COLUMNS:
                line += form - _ONE_LINE
            end += (first & 7) + 1
            yield end, line

    def _beside_file(self, distance: int) -> int:
        members = self._heap.type_of(self.address).members
        offset = next((offset for name, _, offset in members if name == "co_filename"), 0)
        return self._heap.word(self.address + offset + distance)

    def _identifiers(self, names: int) -> list[str]:
        return [self._heap.identifier(name) or "" for name in self._heap.items(names, _MOST_SLOTS)]


def _signed_varint(data: bytes) -> int:
    value = 0
    for place, byte in enumerate(data):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
