"""Acts on processes of our own."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from triage.capture.linux import procfs
from triage.one_file import IS_ONE_FILE

# linux/prctl.h
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER, PR_SET_PTRACER = 1, 36, 0x59616D61

_GRACE = 1.0


def prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def starter_of(wrapper: int) -> int:
    """The process that started triage. The one file's launcher stands in between."""
    return next(islice(procfs.ancestors(wrapper), int(IS_ONE_FILE), None), 0)


def signal_descriptor() -> int:
    """Readable while a blocked signal is pending.

    Waiting in sigtimedwait will not do: if a stop outlasts its timeout, CPython returns an
    uninitialised siginfo.
    """
    every_signal = b"\xff" * 128  # sigset_t
    return int(ctypes.CDLL(None).signalfd(-1, every_signal, os.O_CLOEXEC))


def set_title(name: str, command_line: str) -> None:
    """What ps and pkill see of this process."""
    with contextlib.suppress(OSError):
        Path("/proc/self/comm").write_text(name)
    start, end = procfs.argument_span(os.getpid())
    if size := end - start:
        ctypes.memmove(start, os.fsencode(command_line)[: size - 1].ljust(size, b"\0"), size)


def send_all(pids: Sequence[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def end_all(pids: Callable[[], Sequence[int]], politely: bool) -> None:
    """End the processes, and those that they start meanwhile."""

    def alive() -> list[int]:
        return list(filter(procfs.is_alive, pids()))

    if politely:
        send_all(alive(), signal.SIGTERM)
    began = time.monotonic()
    while alive() and (elapsed := time.monotonic() - began) < 5 * _GRACE:
        if not politely or elapsed > _GRACE:
            send_all(alive(), signal.SIGKILL)
        time.sleep(0.02)
