"""What differs between x86-64 and aarch64."""

import platform
import struct
from dataclasses import dataclass
from typing import NamedTuple

from triage.errors import TriageError


class Call(NamedTuple):
    """The system call that a thread is blocked in."""

    name: str
    arguments: tuple[int, ...]
    sp: int
    pc: int


@dataclass(frozen=True)
class Machine:
    elf: int  # e_machine
    registers: int  # how many words struct user_regs_struct has
    sp: int  # indexes into it
    pc: int
    call_number: int
    call_arguments: tuple[int, ...]
    calls: dict[int, str]
    pthread_tid: tuple[int, ...]  # the offset of `tid` in struct pthread: glibc 2.5 on, musl 1.2
    sigreturn: bytes  # the code that a signal handler returns to
    dwarf: tuple[int, ...]  # for each DWARF register number, its index in user_regs_struct
    return_address: int  # a DWARF number
    signal_context: tuple[int, tuple[int, ...]]  # the saved registers: offset from sp, and numbers
    perf_event_open: int
    sampled: dict[int, int]  # from asm/perf_regs.h's numbers, in order, to user_regs_struct

    def words(self, registers: bytes) -> tuple[int, ...]:
        return struct.unpack_from(f"<{self.registers}Q", registers)

    def registers_at(self, sp: int, pc: int) -> bytes:
        words = [0] * self.registers
        words[self.sp], words[self.pc] = sp, pc
        return struct.pack(f"<{self.registers}Q", *words)

    def ends_in_call(self, code: bytes) -> bool:
        """Whether these eight bytes, which precede a candidate return address, end in a call."""
        if len(code) < 8:
            return False
        if self is AARCH64:
            word = int.from_bytes(code[4:], "little")
            # BL; or BLR, with or without pointer authentication
            return word >> 26 == 0b100101 or word & 0xFEFFF000 == 0xD63F0000
        indirect = (
            code[-size] == 0xFF and code[1 - size] & 0x38 == 0x10 for size in (2, 3, 4, 6, 7)
        )
        return code[-5] == 0xE8 or any(indirect)


def _calls(listing: str) -> dict[int, str]:
    pairs = (item.split("=") for item in listing.split())
    return {int(number): name for name, number in pairs}


# Numbers from asm/unistd_64.h and asm-generic/unistd.h. Calls that act alike share a name.
# `input` is epoll_pwait2, accept, sigtimedwait, io_getevents, io_uring_enter, recvmmsg, msgrcv and
# mq_timedreceive. `write` is also sendfile.
X86_64 = Machine(
    elf=62, registers=27, sp=19, pc=16, call_number=15, call_arguments=(14, 13, 12, 7, 9, 8),
    calls=_calls(
        "read=0 read=19 write=1 write=20 futex=202 restart=219 wait4=61 waitid=247 sleep=35 "
        "sleep=230 pause=34 pause=130 poll=7 select=23 select=270 ppoll=271 "
        "receive=45 receive=47 send=44 send=46 flock=73 fcntl=72 open=2 openat=257 openat=437 "
        "epoll=232 epoll=281 input=441 input=43 input=288 input=128 input=208 input=333 input=426 "
        "input=299 input=70 input=243 write=40 splice=275 futex_waitv=449 futex_wait=455"
    ),
    pthread_tid=(720, 48),
    sigreturn=bytes.fromhex("48c7c00f0000000f05"),
    dwarf=(10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0), return_address=16,
    signal_context=(40, (*range(8, 16), 5, 4, 6, 3, 1, 0, 2, 7, 16)),
    perf_event_open=298,
    sampled=dict(zip(
        (*range(9), *range(16, 24)), (10, 5, 11, 12, 13, 14, 4, 19, 16, 9, 8, 7, 6, 3, 2, 1, 0),
        strict=True,
    )),
)  # fmt: skip
AARCH64 = Machine(
    elf=183, registers=34, sp=31, pc=32, call_number=8, call_arguments=(0, 1, 2, 3, 4, 5),
    calls=_calls(
        "read=63 read=65 write=64 write=66 futex=98 restart=128 wait4=260 waitid=95 sleep=101 "
        "sleep=115 pause=133 select=72 ppoll=73 receive=207 receive=212 send=206 send=211 "
        "flock=32 fcntl=25 openat=56 openat=437 epoll=22 input=441 input=202 input=242 input=137 "
        "input=4 input=292 input=426 input=243 input=188 input=183 write=71 splice=76 "
        "futex_waitv=449 futex_wait=455"
    ),
    pthread_tid=(208, 32),
    sigreturn=bytes.fromhex("681180d2010000d4"),
    dwarf=tuple(range(32)), return_address=30, signal_context=(312, tuple(range(33))),
    perf_event_open=241, sampled={number: number for number in range(33)},
)  # fmt: skip


def this_machine() -> Machine:
    machine = {"x86_64": X86_64, "aarch64": AARCH64}.get(platform.machine())
    if machine is None:
        raise TriageError(
            f"Live capture supports x86-64 and aarch64, not {platform.machine()}. Pipe in a dump: "
            "gdb -p PID -batch -ex 'thread apply all bt full' | triage"
        )
    return machine
