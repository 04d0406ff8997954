"""The registers and stack of a running thread, from one profiler sample. Nothing is stopped."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import select
import struct
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from triage.capture.linux import procfs
from triage.capture.linux.machine import Machine

# linux/perf_event.h
_SOFTWARE, _TASK_CLOCK = 1, 1
_REGS_USER, _STACK_USER = 1 << 12, 1 << 13
_DISABLED, _EXCLUDE_KERNEL, _EXCLUDE_HYPERVISOR = 1, 1 << 5, 1 << 6
_CLOSE_ON_EXEC, _IOC_REFRESH = 8, 0x2402
_RECORD_SAMPLE, _ABI_64 = 9, 2
_ATTRIBUTES = struct.Struct("<2I5QI28xQI4x")  # PERF_ATTR_SIZE_VER3

_PERIOD = 50_000  # nanoseconds of the thread's own running
_STACK_BYTES, _RING_BYTES = 60 << 10, 64 << 10
_PATIENCE = 0.1  # seconds, for a thread that has gone back to sleep
_PATIENCE_IF_RUNNABLE = 1.0  # on a loaded machine, its turn may be long in coming
_RECHECK = 10  # milliseconds
_MOST_THREADS = 256

_libc = ctypes.CDLL(None)


class StackSample(NamedTuple):
    registers: bytes  # as ptrace gives them
    stack: bytes  # from the stack pointer up, as far as a sample holds


def stack_samples(tids: Iterable[int], machine: Machine) -> dict[int, StackSample]:
    """Returns none where perf events are forbidden, as they often are for users other than root."""
    if procfs.status(os.getpid()).get("Seccomp", "0") != "0":
        return {}  # a filter may kill us for asking
    found: dict[int, StackSample] = {}
    with contextlib.ExitStack() as opened:
        events: dict[int, tuple[int, mmap.mmap]] = {}
        waiting = select.poll()
        for tid in list(tids)[:_MOST_THREADS]:
            with contextlib.suppress(OSError):
                descriptor, ring = opened.enter_context(_event(tid, machine))
                events[descriptor] = tid, ring
                waiting.register(descriptor, select.POLLIN)
        began = time.monotonic()
        while events and _may_yet_run((tid for tid, _ in events.values()), began):
            for descriptor, _ in waiting.poll(_RECHECK):
                waiting.unregister(descriptor)
                tid, ring = events.pop(descriptor)
                if glimpse := _first_sample(ring[mmap.PAGESIZE :], machine):
                    found[tid] = glimpse
    return found


def _may_yet_run(tids: Iterable[int], began: float) -> bool:
    waited = time.monotonic() - began
    runnable = (procfs.status(tid).get("State", "").startswith("R") for tid in tids)
    return waited < _PATIENCE or (waited < _PATIENCE_IF_RUNNABLE and any(runnable))


@contextlib.contextmanager
def _event(tid: int, machine: Machine) -> Iterator[tuple[int, mmap.mmap]]:
    # It takes a privilege to sample a thread while that is inside a system call.
    descriptor = _open(tid, machine, 0)
    if descriptor < 0 and (descriptor := _open(tid, machine, _EXCLUDE_KERNEL)) < 0:
        raise PermissionError
    try:
        with mmap.mmap(descriptor, mmap.PAGESIZE + _RING_BYTES) as ring:
            fcntl.ioctl(descriptor, _IOC_REFRESH, 1)  # one sample, and then it is off again
            yield descriptor, ring
    finally:
        os.close(descriptor)


def _open(tid: int, machine: Machine, exclusions: int) -> int:
    flags = _DISABLED | _EXCLUDE_HYPERVISOR | exclusions
    wanted = sum(1 << number for number in machine.sampled)
    attributes = _ATTRIBUTES.pack(
        _SOFTWARE, _ATTRIBUTES.size, _TASK_CLOCK, _PERIOD, _REGS_USER | _STACK_USER, 0, flags, 1,
        wanted, _STACK_BYTES,
    )  # fmt: skip
    number, *others = map(ctypes.c_long, (machine.perf_event_open, tid, -1, -1, _CLOSE_ON_EXEC))
    return int(_libc.syscall(number, ctypes.create_string_buffer(attributes), *others))


def _first_sample(record: bytes, machine: Machine) -> StackSample | None:
    """A header, the ABI, the registers, the stack's room, the stack, and how much of it is real."""
    kind, abi, *values, room = struct.unpack_from(f"<I4xQ{len(machine.sampled)}QQ", record)
    if kind != _RECORD_SAMPLE or abi != _ABI_64 or not room:
        return None
    words = [0] * machine.registers
    for index, value in zip(machine.sampled.values(), values, strict=True):
        words[index] = value
    start = 24 + 8 * len(values)
    (size,) = struct.unpack_from("<Q", record, start + room)
    return StackSample(struct.pack(f"<{len(words)}Q", *words), record[start : start + size])
