"""Stops one thread at a time, for about a tenth of a millisecond, to copy registers and stack."""

import ctypes
import os
import signal
import threading
import time
from collections import deque
from dataclasses import dataclass, field

from triage.capture import procfs
from triage.capture.image import Task, task_at
from triage.capture.machine import Call
from triage.capture.readings import LiveProcess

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

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
_libc.ptrace.restype = ctypes.c_long


@dataclass
class Copies:
    tasks: dict[int, Task] = field(default_factory=dict)
    longest_pause: float | None = None
    refused: bool = False


def copy_threads(process: LiveProcess, stop: bool) -> Copies:
    copies = Copies()
    pending = deque(process.samples if stop else ())
    deadline = time.monotonic() + _PROCESS_DEADLINE
    # Ctrl-Z must not suspend us while a thread of the target is stopped.
    mask = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
    )
    try:
        while pending and time.monotonic() < deadline:
            # The kernel detaches when a tracing thread ends, whatever state the tracee is in.
            tracer = threading.Thread(target=_trace, args=(process, pending, copies, deadline))
            tracer.start()
            tracer.join()
    finally:
        pending.clear()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    for tid, sample in process.samples.items():
        if tid not in copies.tasks and (call := sample.call):
            registers = process.machine.registers_at(call.sp, call.pc)
            copies.tasks[tid] = task_at(
                tid, registers, process.machine, process.memory, exact=False
            )
    return copies


def _trace(process: LiveProcess, pending: deque[int], copies: Copies, deadline: float) -> None:
    while time.monotonic() < deadline:
        try:
            tid = pending.popleft()
        except IndexError:
            return
        if not _is_safe_to_stop(process, procfs.call(process.pid, tid, process.machine)):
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


def _is_safe_to_stop(process: LiveProcess, call: Call | None) -> bool:
    if call is None or call.name in _RESUMED:
        return True
    return call.name == "read" and procfs.pipe_of(process.folder, call.arguments[0]) is not None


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
