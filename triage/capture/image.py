"""What unwinding needs of a process: its memory, its modules, and each thread's registers."""

import struct
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from triage.capture.machine import Machine
from triage.capture.memory import Mapping, Memory
from triage.capture.modules import Module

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
        """From the stack pointer up."""
        return memoryview(self.stack)[_RED_ZONE : len(self.stack) & ~7].cast("Q")

    def offset_of(self, slot: int) -> int:
        return _RED_ZONE + 8 * slot


def task_at(tid: int, registers: bytes, machine: Machine, memory: Memory, exact: bool) -> Task:
    words = machine.words(registers)
    start = stack_start(words[machine.sp])
    return Task(tid, registers, exact, words[machine.pc], start, stack_from(memory, start))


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
        self, machine: Machine, memory: Memory, auxv: bytes, locate: Callable[[Mapping], str | None]
    ) -> None:
        self.machine, self.memory, self.auxv = machine, memory, auxv
        self._locate = locate

    @cached_property
    def modules(self) -> list[Module]:
        parts: list[list[Mapping]] = []
        for mapping in self.memory.mappings:
            if (
                mapping.path.startswith("/")
                and mapping.offset == 0
                and not _continues(parts, mapping)
            ):
                parts.append([mapping])
            elif parts and mapping.path == parts[-1][0].path:
                parts[-1].append(mapping)
        runnable = (each for each in parts if any("x" in m.permissions for m in each))
        modules = (Module(each, self.memory, self._locate) for each in runnable)
        return [module for module in modules if module.segments]

    @cached_property
    def _starts(self) -> list[int]:
        return [module.start for module in self.modules]

    def module_at(self, address: int) -> Module | None:
        index = bisect_right(self._starts, address) - 1
        return self.modules[index] if index >= 0 and address < self.modules[index].end else None

    def module_from(self, auxv_key: int) -> Module | None:
        return self.module_at(auxv_value(self.auxv, auxv_key))


def _continues(parts: list[list[Mapping]], mapping: Mapping) -> bool:
    """A small library's later segments can begin in its first page, too."""
    return (
        bool(parts)
        and parts[-1][-1].path == mapping.path
        and parts[-1][-1].end == mapping.start
        and parts[-1][-1].offset == 0
    )
