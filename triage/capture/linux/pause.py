"""Copies each thread's registers and stack, and on request stops it briefly for that."""

import ctypes
import os
import signal
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from triage.capture.elf.image import Task, task_at
from triage.capture.linux import procfs
from triage.capture.linux.descriptors import target_of
from triage.capture.linux.sampling import stack_samples
from triage.capture.waits.readings import LiveProcess
from triage.capture.waits.shared_locks import waits_for_file

# sys/ptrace.h
_DETACH, _GETREGSET, _SEIZE, _INTERRUPT = 17, 0x4204, 0x4206, 0x4207
_NT_PRSTATUS = 1
# With WNOWAIT a signal that the thread stopped for stays with it, even if we are killed.
_WAIT_FLAGS = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT | 0x40000000  # __WALL

# Calls that the kernel resumes unchanged after a stop; see signal(7). A write would be cut short,
# and epoll_wait, sigtimedwait and socket calls with a timeout would fail with EINTR.
_RESUMED = {
    "futex",
    "restart",
    "sleep",
    "pause",
    "poll",
    "ppoll",
    "select",
    "wait4",
    "waitid",
    "none",
}
_THREAD_DEADLINE, _PROCESS_DEADLINE = 0.5, 10.0
_TRIES = 3  # to find it asleep

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


@dataclass
class Copies:
    tasks: dict[int, Task] = field(default_factory=dict)
    longest_pause: float | None = None
    refused: bool = False


def copy_threads(process: LiveProcess, stop: bool) -> Copies:
    copies, machine, memory = Copies(), process.machine, process.memory
    if not process.shows_calls:
        return copies  # so any stop might cut one short
    calls = {tid: sample.call for tid, sample in process.samples.items()}
    running = [tid for tid, call in calls.items() if call is None]
    restless = {tid for tid, call in calls.items() if call and process.wakes_often(tid)}
    for tid, (registers, top) in stack_samples([*running, *restless], machine).items():
        # A sample from elsewhere would not show the wait that was read.
        if (call := calls[tid]) is None or call.sp == machine.words(registers)[machine.sp]:
            copies.tasks[tid] = task_at(tid, registers, machine, memory, exact=True, top=top)
    if stop:
        pending = deque(tid for tid in calls if tid not in copies.tasks and tid not in restless)
        _stop_in_turn(process, pending, copies)
    for tid in [tid for tid in calls if tid not in copies.tasks]:
        if task := unstopped_copy(process, tid):
            copies.tasks[tid] = task
    return copies


def unstopped_copy(process: LiveProcess, tid: int) -> Task | None:
    """Copies from its call's stack pointer. The copy is good only if it stayed there meanwhile."""
    machine, task = process.machine, None
    for _ in range(_TRIES):
        if call := procfs.call(process.pid, tid, machine):
            registers = machine.registers_at(call.sp, call.pc)
            task = task_at(tid, registers, machine, process.memory, exact=False)
            if procfs.call(process.pid, tid, machine) == call:
                break
        else:
            time.sleep(0.001)
    return task


def _stop_in_turn(process: LiveProcess, pending: deque[int], copies: Copies) -> None:
    deadline = time.monotonic() + _PROCESS_DEADLINE
    # Ctrl-Z must not suspend us while a thread of the target is stopped.
    mask = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
    )
    try:
        while pending and time.monotonic() < deadline:
            # The kernel detaches when a tracing thread ends, whatever state the tracee is in.
            arguments = process, pending, copies, deadline
            tracer = threading.Thread(target=_trace, args=arguments)
            tracer.start()
            tracer.join()
    finally:
        pending.clear()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _trace(process: LiveProcess, pending: deque[int], copies: Copies, deadline: float) -> None:
    while time.monotonic() < deadline:
        try:
            tid = pending.popleft()
        except IndexError:
            return
        if _would_cut_call_short(process, tid):
            continue
        if _libc.ptrace(_SEIZE, tid, None, None) != 0:
            copies.refused |= ctypes.get_errno() == 1  # EPERM
            continue
        began = time.monotonic()
        _libc.ptrace(_INTERRUPT, tid, None, None)
        pending_signal = _await_stop(tid, began + _THREAD_DEADLINE)
        if pending_signal is None:
            return
        if registers := _registers(tid, process.machine.registers * 8):
            copies.tasks[tid] = task_at(tid, registers, process.machine, process.memory, exact=True)
        detached = _libc.ptrace(_DETACH, tid, None, pending_signal) == 0
        copies.longest_pause = max(copies.longest_pause or 0, time.monotonic() - began)
        if not detached:
            return


def _would_cut_call_short(process: LiveProcess, tid: int) -> bool:
    """A running thread may be inside a long read or write too, but that cannot be seen."""
    call = procfs.call(process.pid, tid, process.machine)
    if call is None or call.name in _RESUMED or waits_for_file(call):
        return False
    source = target_of(process.folder, call.arguments[0]) if call.name == "read" else ""
    return not source.startswith("pipe:")


def _await_stop(tid: int, deadline: float) -> int | None:
    """The signal to hand back on detaching, or 0. None if the thread exited or did not stop."""
    for attempt in range(1 << 30):
        try:
            event = os.waitid(os.P_PID, tid, _WAIT_FLAGS)
        except ChildProcessError:
            break
        if event is not None:
            if event.si_code != os.CLD_TRAPPED:
                break
            return 0 if event.si_status >> 8 else event.si_status
        if time.monotonic() > deadline:
            break
        if attempt > 20:
            time.sleep(0.00005)
    return None


def _registers(tid: int, size: int) -> bytes | None:
    buffer = ctypes.create_string_buffer(size)
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), size)
    failed = _libc.ptrace(_GETREGSET, tid, _NT_PRSTATUS, ctypes.addressof(vector))
    return None if failed or vector[1] != size else buffer.raw
