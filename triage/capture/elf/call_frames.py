"""Walks a stack by the .eh_frame tables in the process's own memory. Stripping leaves them in."""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any

from triage.capture.elf.image import Image, Task
from triage.capture.linux.machine import X86_64
from triage.capture.stacks.debuggers import MOST_FRAMES

_LONGEST_ENTRY, _LARGEST_FRAME = 1 << 20, 1 << 12
_SEARCHED = 1 << 16  # bytes of stack
_PROLOGUE = 64  # bytes
# `sub $imm8, %rsp`, `sub $imm32, %rsp`, and `add $-128, %rsp`
_SUB_RSP = re.compile(rb"\x48(?:\x83\xec(.)|\x81\xec(....)|\x83\xc4(\x80))", re.DOTALL)
_RBP, _RSP = 6, 7

Registers = dict[int, int]  # the known ones, by their DWARF numbers
Row = dict[Any, Any]  # pyelftools': `pc`, `cfa`, and a rule for each register that was saved


class CallFrames:
    def __init__(self, image: Image) -> None:
        self.image, self._machine = image, image.machine
        self._row_at = cache(self._find_row)

    def addresses(self, task: Task) -> Iterator[tuple[int, bool]]:
        """Each frame's address, and whether that is a return address. Stops where rules fail."""
        return ((pc, is_return) for pc, is_return, _ in self._walk(task))

    def with_frame_pointer(self, task: Task) -> Task:
        """/proc gives no rbp. A function that needs it has it beneath its return address."""
        if task.exact or self._machine is not X86_64:
            return task
        *_, (pc, is_return, registers) = self._walk(task)
        row, module = self._row_at(pc - is_return), self.image.module_at(pc)
        if not (row and module) or row["cfa"].reg != _RBP or _RBP in registers:
            return task
        function, sp = module.function_start(pc - is_return), registers[_RSP]
        fixed = (sp + size for size in self._frame_sizes(pc - is_return, row))
        # After `alloca`, or once it has aligned its stack, only its caller's call gives it away.
        slots = range(sp + 8, sp + _SEARCHED, 8)
        found = chain(
            (at for at in fixed if self._follows_call(self._word(task, at))),
            (at for at in slots if self._callee(self._word(task, at)) == function),
        )
        if (at := next(found, None)) is None:
            return task
        words = list(self._machine.words(task.registers))
        words[self._machine.dwarf[_RBP]] = at - 8
        return replace(task, registers=struct.pack(f"<{len(words)}Q", *words))

    def _frame_sizes(self, address: int, row: Row) -> list[int]:
        """How far above the stack pointer the prologue may have left the return address."""
        start, rows = self._rows_up_to(address)
        set_up = next(each["pc"] for each in rows if each["cfa"].reg == _RBP) - rows[0]["pc"]
        prologue = self.image.memory.read(start + set_up, min(_PROLOGUE, address - start - set_up))
        pushed = -min(_saved_registers(row).values(), default=0) - 8
        amounts = (b"".join(operands) for operands in _SUB_RSP.findall(prologue))
        reserved = sum(int.from_bytes(amount, "little") for amount in amounts)
        # To reserve one word, clang pushes a register that it does not restore.
        return [pushed + reserved] if reserved else [pushed + 8, pushed]

    def _follows_call(self, address: int) -> bool:
        memory = self.image.memory
        return memory.is_code(address) and self._machine.ends_in_call(memory.read(address - 8, 8))

    def _callee(self, address: int) -> int | None:
        """The target of the `call rel32` or `call *rel32(%rip)` that returns to this address."""
        memory = self.image.memory
        if not memory.is_code(address):
            return None
        before, opcode, distance = memory.unpack("2Bi", address - 6)
        if (before, opcode) == (0xFF, 0x15):
            return memory.u64(address + distance)
        return address + distance if opcode == 0xE8 else None

    def values(self, task: Task) -> Iterator[tuple[int, set[int]]]:
        """Each frame's address, and what is in its locals and in the registers that it uses."""
        sp = self._machine.dwarf.index(self._machine.sp)
        for pc, is_return, registers in self._walk(task):
            row = self._row_at(pc - is_return)
            if row and row["cfa"].reg in registers:
                frame = registers[row["cfa"].reg] + row["cfa"].offset
                # It saves a register in order to use it. What it saved is its caller's.
                saved = _saved_registers(row)
                end = min(frame + min(saved.values(), default=0), registers[sp] + _LARGEST_FRAME)
                stored = {self._word(task, at) for at in range(registers[sp], end, 8)}
                yield pc, stored | {registers[number] for number in saved if number in registers}

    def _walk(self, task: Task) -> Iterator[tuple[int, bool, Registers]]:
        machine = self._machine
        words = machine.words(task.registers)
        registers = {number: words[index] for number, index in enumerate(machine.dwarf)}
        sp = machine.dwarf.index(machine.sp)
        if not task.exact:
            registers = {number: value for number, value in registers.items() if value}
        pc, is_return = task.pc, False
        for _ in range(MOST_FRAMES):
            yield pc, is_return, registers
            if self.image.memory.read(pc, len(machine.sigreturn)) == machine.sigreturn:
                offset, order = machine.signal_context
                saved = (
                    self._word(task, registers[sp] + offset + 8 * i) for i in range(len(order))
                )
                registers = dict(zip(order, saved, strict=True))
                pc, is_return = registers[order[-1]], False
                continue
            row = self._row_at(pc - is_return)
            caller = self._caller(task, registers, row, sp) if row else {}
            address = caller.get(machine.return_address, 0)
            if not self.image.memory.is_code(address) or (address, caller) == (pc, registers):
                return
            registers, pc, is_return = caller, address, True

    def _caller(self, task: Task, registers: Registers, row: Row, sp: int) -> Registers:
        if row["cfa"].reg not in registers:  # an expression, or a register that is not known
            return {}
        frame = registers[row["cfa"].reg] + row["cfa"].offset
        caller = {**registers, sp: frame}
        for number, rule in row.items():
            if isinstance(number, str) or rule.type == "SAME_VALUE":
                continue
            if rule.type == "OFFSET":
                caller[number] = self._word(task, frame + rule.arg)
            elif rule.type == "REGISTER" and rule.arg in registers:
                caller[number] = registers[rule.arg]
            else:
                caller.pop(number, None)
        return caller

    def _word(self, task: Task, address: int) -> int:
        """Reads the copy of the stack, which is as it was when the registers were read."""
        if 0 <= address - task.start <= len(task.stack) - 8:
            return int(struct.unpack_from("<Q", task.stack, address - task.start)[0])
        return self.image.memory.u64(address)

    def _find_row(self, address: int) -> Row | None:
        rows = self._rows_up_to(address)[1]
        return rows[-1] if rows else None

    def _rows_up_to(self, address: int) -> tuple[int, list[Row]]:
        """Where the function starts, and its rules from there to this address."""
        module = self.image.module_at(address)
        if not (found := module and module.unwind_entry(address)):
            return 0, []
        start, entry = found
        try:
            size, rows = self._table(entry)
        except Exception:  # the bytes are the target's, and pyelftools fails in many ways
            return 0, []
        passed = [row for row in rows if row["pc"] - rows[0]["pc"] <= address - start]
        return start, passed if address < start + size else []

    def _table(self, entry: int) -> tuple[int, list[Row]]:
        """A function's size and rules. Its entry is read alone, since libtorch has 400,000."""
        from elftools.dwarf.callframe import CallFrameInfo
        from elftools.dwarf.structs import DWARFStructs

        memory = self.image.memory
        length, back = memory.unpack("2I", entry)
        common_at = entry + 4 - back
        common = memory.read(common_at, 4 + min(memory.u32(common_at), _LONGEST_ENTRY))
        body = memory.read(entry + 8, min(length, _LONGEST_ENTRY) - 4)
        section = common + struct.pack("<2I", length, len(common) + 4) + body
        layout = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
        parser = CallFrameInfo(io.BytesIO(section), len(section), 0, layout, for_eh_frame=True)
        function: Any = parser.get_entries()[1]
        return function["address_range"], function.get_decoded().table


def _saved_registers(row: Row) -> dict[int, int]:
    """Maps each register that the function has pushed to its offset from the frame's top."""
    return {n: rule.arg for n, rule in row.items() if getattr(rule, "type", "") == "OFFSET"}
