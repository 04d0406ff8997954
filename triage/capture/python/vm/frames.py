"""A frame of a thread or of a coroutine: its line, its variables and the blocks that it is in."""

import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from triage.capture.python.vm import layouts
from triage.capture.python.vm.code import Block, Code
from triage.capture.python.vm.heap import Heap

GENERATORS = ("coroutine", "generator", "async_generator")
_WRAPPERS = ("async_generator_asend", "async_generator_athrow", "coroutine_wrapper")
_DEEPEST_STACK, _DEEPEST_AWAIT = 20_000, 200
_TAGS = 3  # from 3.14 a slot's low bits mark a borrowed reference, or with both set an integer


class Entered(NamedTuple):
    manager: int
    line: int
    slot: int  # on the value stack


class Moved(NamedTuple):
    """Memory that has been copied elsewhere, and whose old place is in other use."""

    addresses: range
    copy: int


class PyFrame:
    def __init__(self, heap: Heap, address: int, code: Code, fields: bytes) -> None:
        self.heap, self.address, self.code, self._fields = heap, address, code, fields
        self.is_entry = heap.version < 11  # native code called it
        self.is_handler = False  # of a signal
        self.in_greenlet = False  # a suspended one
        layout = heap.layout.frames
        if heap.version < 11:
            last = struct.unpack_from("<i", fields, layout.instruction)[0]
            self.unit = last // 2 if heap.version < 10 else last
            return
        start = code.start
        if heap.free_threaded and heap.version >= 14:  # each thread runs its own copy
            copy = struct.unpack_from("<i", fields, layouts.TLBC_INDEX)[0]
            start = heap.word(heap.word(start - 8) + 8 + 8 * copy)
        self.unit = (_word(fields, layout.instruction) - start) // 2
        self.is_entry = heap.version == 11 and bool(fields[layouts.IS_ENTRY])

    @property
    def line(self) -> int:
        return self.code.line(self.unit)

    @property
    def globals(self) -> int:
        return _word(self._fields, self.heap.layout.frames.globals)

    @cached_property
    def tagged_slots(self) -> tuple[int, ...]:
        count = len(self.code.variables) + self.code.stack_size
        return self.heap.words(self.address + self.heap.layout.frames.slots, count)

    @cached_property
    def stack(self) -> list[int]:
        """A running frame records no top, so the upper slots may be stale."""
        return list(map(_untagged, self.tagged_slots[len(self.code.variables) :]))

    @cached_property
    def variables(self) -> dict[str, int]:
        heap, found = self.heap, {}
        for (name, is_cell), slot in zip(self.code.variables, self.tagged_slots, strict=False):
            value = _untagged(slot)
            if is_cell and heap.type_of(value).name == "cell":
                value = heap.field(value)
            if value:
                found[name] = value
        return found

    @property
    def self(self) -> int:
        return self.variables.get("self", 0)

    @property
    def depth(self) -> int:
        """The depth of a suspended frame's value stack."""
        layout, version = self.heap.layout.frames, self.heap.version
        variables = len(self.code.variables)
        if version == 9 or version >= 14:
            return (_word(self._fields, layout.stack_top) - self.address - layout.slots) // 8 - (
                variables
            )
        top: int = struct.unpack_from("<i", self._fields, layout.stack_top)[0]
        return top if version == 10 else top - variables

    @property
    def awaited(self) -> int:
        """What a suspended frame awaits is on top of its stack; from 3.15, under an index."""
        index = self.depth - (2 if self.heap.version >= 15 else 1)
        if not 0 <= index < self.code.stack_size:
            return 0
        slot = self.heap.layout.frames.slots + 8 * (len(self.code.variables) + index)
        return _untagged(self.heap.word(self.address + slot))

    @cached_property
    def entered(self) -> list[Entered]:
        """The context managers of the `with` blocks that it is in, innermost first."""
        heap, found = self.heap, []
        blocks = self.code.blocks_around(self.unit) if heap.version >= 11 else self._blocks()
        stack = self.stack if blocks else []
        for depth, line in blocks:
            if not 0 < depth <= len(stack):
                continue
            # From 3.14 there are two slots: a method and its object, or a bound method and NULL.
            if heap.version >= 14 and stack[depth - 1]:
                found.append(Entered(stack[depth - 1], line, depth - 1))
            else:
                slot = depth - 1 if stack[depth - 1] else depth - 2
                found.append(Entered(heap.bound_to(stack[slot]), line, slot))
        return found

    def _blocks(self) -> list[Block]:
        slots, memory = self.address + self.heap.layout.frames.slots, self.heap.memory
        count = min(max(memory.unpack("i", slots + layouts.BLOCK_COUNT)[0], 0), 20)
        rows = memory.unpack(f"{3 * count}i", slots + layouts.BLOCKS)
        return [
            Block(level, self.code.with_lines[handler])
            for kind, handler, level in zip(rows[::3], rows[1::3], rows[2::3], strict=True)
            if kind == layouts.SETUP_FINALLY and handler in self.code.with_lines
        ][::-1]


class FrameReader:
    def __init__(self, heap: Heap) -> None:
        self.heap = heap
        self._codes: dict[int, Code] = {}

    def code(self, address: int) -> Code | None:
        if address not in self._codes:
            if self.heap.type_of(address).name != "code":
                return None
            self._codes[address] = Code(self.heap, address)
        return self._codes[address]

    def stack(self, address: int, moved: Moved | None = None) -> list[PyFrame]:
        """A thread's, innermost first."""
        frames: list[PyFrame] = []
        seen: set[int] = set()
        while address and address not in seen and len(seen) < _DEEPEST_STACK:
            seen.add(address)
            if moved and address in moved.addresses:
                address += moved.copy - moved.addresses.start
            fields = self._fields(address)
            if frame := self._frame(address, fields):
                frames.append(frame)
            elif frames and self._is_shim(fields):
                frames[-1].is_entry = True
            address = _word(fields, self.heap.layout.frames.previous)
        return frames

    def of_object(self, frame_object: int) -> PyFrame | None:
        heap, address = self.heap, frame_object
        if heap.version >= 11:
            address = heap.field(frame_object, layouts.FRAME_OF_OBJECT)
        return self._frame(address, self._fields(address))

    def of_generator(self, generator: int) -> PyFrame | None:
        heap, objects = self.heap, self.heap.layout.objects
        if objects is None or heap.type_of(generator).name not in GENERATORS:
            return None
        address = generator + heap.header + objects.in_generator
        address = address if heap.version >= 11 else heap.word(address)
        return self._frame(address, self._fields(address))

    def awaiting(self, coroutine: int) -> Iterator[PyFrame]:
        """A suspended coroutine's frame, and those of all that it awaits. Outermost first."""
        for _ in range(_DEEPEST_AWAIT):
            if self.heap.type_of(coroutine).name in _WRAPPERS:
                coroutine = self.heap.field(coroutine)
            if (frame := self.of_generator(coroutine)) is None:
                return
            yield frame
            coroutine = frame.awaited

    def _fields(self, address: int) -> bytes:
        size = 112 if self.heap.version < 11 else self.heap.layout.frames.slots
        return self.heap.memory.read(address, size).ljust(size, b"\0")

    def _frame(self, address: int, fields: bytes) -> PyFrame | None:
        code = self.code(_word(fields, self.heap.layout.frames.code) & ~_TAGS)
        is_cpythons_own = code is None or code.file in ("<shim>", "<interpreter trampoline>")
        if code is None or is_cpythons_own or code.name == "<interpreter trampoline>":
            return None
        return PyFrame(self.heap, address, code, fields)

    def _is_shim(self, fields: bytes) -> bool:
        """From 3.12, each call from native code puts a frame with no function on the stack."""
        code = self.code(_word(fields, self.heap.layout.frames.code) & ~_TAGS)
        return code is None or code.name == "<interpreter trampoline>"


def _word(fields: bytes, offset: int) -> int:
    return int.from_bytes(fields[offset : offset + 8], "little")


def _untagged(slot: int) -> int:
    return 0 if slot & _TAGS == _TAGS else slot & ~_TAGS
