"""Reads a PGconn. Its layout changes with each release, so libpq's own getters give the offsets."""

import re
import struct
from typing import NamedTuple

from triage.capture.elf.modules import Module
from triage.capture.elf.symbol_table import exported_address
from triage.capture.linux.memory import Memory

_CONNECTION_OK, _PGASYNC_IDLE, _PQTRANS_IDLE = 0, 0, 0
_LARGEST_STATE = 9  # of either enum
_LONGEST_GETTER = 48  # bytes
# x86-64: `mov disp32(%rdi), r32`, with the first argument in rdi.
_X86_LOAD = re.compile(rb"\x8b[\x87\x8f\x97\xb7](..)\0\0", re.DOTALL)
# AArch64: `ldr wN, [x0, #imm]`, which has a quarter of the offset in bits 10 to 21.
_ARM_LOAD, _ARM_LOAD_MASK = 0xB9400000, 0xFFC003E0


class Layout(NamedTuple):
    status: int  # asyncStatus and xactStatus follow it
    sockets: tuple[int, ...]  # from libpq 18, PQsocket also tries `altsock`, which is mostly -1
    backend: int


class PgConn(NamedTuple):
    descriptor: int
    backend: int
    is_busy: bool  # it has sent a statement, and not had the whole answer
    in_transaction: bool


def layout_of(libpq: Module, memory: Memory) -> Layout | None:
    """Returns None if the getters were compiled to something else."""

    def loads(getter: str) -> list[int]:
        address = exported_address(libpq.file or "", getter)
        return offsets_loaded(memory.read(libpq.bias + address, _LONGEST_GETTER)) if address else []

    status = loads("PQstatus")[:1]
    backend = [offset for offset in loads("PQbackendPID") if offset not in status][:1]
    sockets = tuple(each for each in loads("PQsocket")[:2] if each not in (*status, *backend))
    return Layout(status[0], sockets, backend[0]) if status and sockets and backend else None


def offsets_loaded(code: bytes) -> list[int]:
    """The offsets of the ints that this code loads from its first argument."""
    on_x86 = [int.from_bytes(offset, "little") for offset in _X86_LOAD.findall(code)]
    words = struct.unpack_from(f"<{len(code) // 4}I", code)
    return on_x86 or [4 * (w >> 10 & 0xFFF) for w in words if w & _ARM_LOAD_MASK == _ARM_LOAD]


def connection_at(address: int, layout: Layout, memory: Memory) -> PgConn | None:
    """Returns None for a closed connection, and for most memory that is none."""
    status, async_status, transaction = memory.unpack("3I", address + layout.status)
    descriptor = max(memory.unpack("i", address + offset)[0] for offset in layout.sockets)
    (backend,) = memory.unpack("i", address + layout.backend)
    is_open = status == _CONNECTION_OK and descriptor > 0 and backend
    if not is_open or max(async_status, transaction) > _LARGEST_STATE:
        return None
    return PgConn(descriptor, backend, async_status != _PGASYNC_IDLE, transaction != _PQTRANS_IDLE)
