"""An `open` of a FIFO, which waits until another process opens the other end."""

import os

from triage.capture.linux import procfs
from triage.capture.linux.machine import Call
from triage.capture.linux.memory import Memory
from triage.model.snapshot import Reading

_PATH_MAX = 4096
_FIFO_WAITS = ("wait_for_partner", "fifo_open", "pipe_wait")  # in the kernel's fs/pipe.c


def fifo_reading(pid: int, tid: int, call: Call, memory: Memory) -> Reading | None:
    """The kernel says where it sleeps. A `stat` could hang on the file system that it waits for."""
    if procfs.text(f"/proc/{pid}/task/{tid}/wchan") not in _FIFO_WAITS:
        return None
    name_at = call.arguments[0 if call.name == "open" else 1]
    path = os.fsdecode(memory.read(name_at, _PATH_MAX).partition(b"\0")[0])
    return Reading("fifo-open", endpoint=path or None)
