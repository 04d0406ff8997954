"""What unwinding needs of a process: its memory, its modules, and each thread's registers."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from triage.capture.elf.modules import Module, modules_in
from triage.capture.elf.symbol_table import symbols_of
from triage.capture.linux.machine import AARCH64, Machine
from triage.capture.linux.memory import Mapping, Memory

_RED_ZONE = 128
_LARGEST_STACK = 2 << 20
AT_PHDR, AT_BASE = 3, 7


@dataclass(frozen=True)
class Task:
    tid: int
    registers: bytes
    exact: bool  # else only the stack pointer and program counter are known
    pc: int
    start: int
    stack: bytes

    @property
    def words(self) -> memoryview:
        """The stack's words, from the stack pointer up."""
        return memoryview(self.stack)[_RED_ZONE : len(self.stack) & ~7].cast("Q")

    def offset_of(self, slot: int) -> int:
        return _RED_ZONE + 8 * slot


def task_at(
    tid: int, registers: bytes, machine: Machine, memory: Memory, exact: bool, top: bytes = b""
) -> Task:
    """`top` is the stack from its pointer up, if that was copied together with the registers."""
    words = machine.words(registers)
    start = stack_start(words[machine.sp])
    stack, at = stack_from(memory, start), words[machine.sp] - start
    if top and stack:
        stack = (stack[:at] + top + stack[at + len(top) :])[: len(stack)]
    registers, stack = (unsigned(data, machine, memory) for data in (registers, stack))
    return Task(tid, registers, exact, words[machine.pc], start, stack)


def unsigned(data: bytes, machine: Machine, memory: Memory) -> bytes:
    """Pointer authentication signs a return address in the bits that no mapping reaches."""
    if machine is not AARCH64 or not memory.mappings:
        return data
    mask = (1 << (memory.mappings[-1].end - 1).bit_length()) - 1
    words = memoryview(data)[: len(data) & ~7].cast("Q")
    plain = (w & mask if w > mask and memory.is_code(w & mask) else w for w in words)
    return array("Q", plain).tobytes()


def auxv_value(auxv: bytes, key: int) -> int:
    entries: dict[int, int] = dict(struct.iter_unpack("<2Q", auxv[: len(auxv) & ~15]))
    return entries.get(key, 0)


def stack_start(sp: int) -> int:
    return (sp & ~7) - _RED_ZONE


def stack_from(memory: Memory, start: int) -> bytes:
    mapping = memory.mapping_at(start)
    # Thread stacks of one size can share a mapping with the heap, so the copy has a limit.
    return memory.read(start, min(mapping.end - start, _LARGEST_STACK)) if mapping else b""


class Image:
    def __init__(
        self,
        machine: Machine,
        memory: Memory,
        auxv: bytes,
        locate: Callable[[Mapping], str | None],
        find_debug_file: Callable[[str], str | None] = lambda build_id: None,
    ) -> None:
        self.machine, self.memory, self.auxv = machine, memory, auxv
        self._locate, self._find_debug_file = locate, find_debug_file

    @cached_property
    def modules(self) -> list[Module]:
        return list(modules_in(self.memory, self._locate))

    @cached_property
    def _starts(self) -> list[int]:
        return [module.start for module in self.modules]

    def module_at(self, address: int) -> Module | None:
        index = bisect_right(self._starts, address) - 1
        return self.modules[index] if index >= 0 and address < self.modules[index].end else None

    def debug_file(self, module: Module) -> str | None:
        """One that no debugger would find by itself."""
        return self._find_debug_file(module.build_id) if module.build_id else None

    def symbol_at(self, address: int, code: bool) -> tuple[str, int] | None:
        module = self.module_at(address)
        file = module and (self.debug_file(module) or module.file)
        return symbols_of(file).at(address - module.bias, code) if module and file else None

    def module_from(self, auxv_key: int) -> Module | None:
        return self.module_at(auxv_value(self.auxv, auxv_key))
