"""Waits on a FIFO: for another process to open its other end, or to make room in it."""

import os

from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptors, target_of
from triage.capture.linux.machine import Call
from triage.capture.linux.memory import Memory
from triage.capture.waits.pipes import other_ends
from triage.model.snapshot import Reading

_PATH_MAX = 4096
_FIFO_WAITS = ("wait_for_partner", "fifo_open", "pipe_wait")  # in the kernel's fs/pipe.c


def fifo_reading(pid: int, tid: int, call: Call, memory: Memory) -> Reading | None:
    """The kernel says where it sleeps. A `stat` could hang on the file system that it waits for."""
    if procfs.kernel_function(pid, tid) not in _FIFO_WAITS:
        return None
    name_at = call.arguments[0 if call.name == "open" else 1]
    path = os.fsdecode(memory.read(name_at, _PATH_MAX).partition(b"\0")[0])
    return Reading("fifo-open", endpoint=path or None)


def full_fifo_reading(pid: int, tid: int, call: Call, descriptors: Descriptors) -> Reading | None:
    """Any process may yet open it by its name, so something outside can always end the wait."""
    path = target_of(f"/proc/{pid}/task/{tid}", call.arguments[0] & 0xFFFFFFFF)
    if not (path.startswith("/") and "pipe_w" in procfs.kernel_function(pid, tid)):
        return None
    readers = other_ends(descriptors.on(path), reads=False)
    return Reading("pipe-write", endpoint=path, peers=readers, external=True)
