"""What this process was started with, before Python changed it, for the command to start with."""

import contextlib
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from triage.capture.linux import procfs
from triage.run.processes import starter_of

# Python ignores these as it starts, and keeps no record of how they were.
_OVERWRITTEN = (signal.SIGPIPE, signal.SIGXFSZ)


@dataclass(frozen=True)
class Inheritance:
    environment: dict[str, str]
    ignored: frozenset[int]  # of the signals that Python or the wrapper changes
    blocked: frozenset[int]

    @classmethod
    def read(cls) -> "Inheritance":
        ignored: set[int] = {n for n in _OVERWRITTEN if _shell_ignores(starter_of(os.getpid()), n)}
        if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
            ignored.add(signal.SIGCHLD)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        return cls(_first_environment(), frozenset(ignored), frozenset(blocked))

    def restore_signals(self) -> None:
        for number in self.ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, self.blocked)


def _first_environment() -> dict[str, str]:
    """In the C locale Python sets LC_CTYPE (PEP 538). The kernel still has the original."""
    environment = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    with contextlib.suppress(OSError):
        for item in os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0"):
            if item.startswith("LC_CTYPE="):
                environment["LC_CTYPE"] = item.removeprefix("LC_CTYPE=")
        return environment
    return dict(os.environ)


def _shell_ignores(pid: int, number: int) -> bool:
    """A shell hands on what it ignores. Python, Rust and Node.js undo it for their children."""
    if number not in procfs.signals_in(procfs.status(pid).get("SigIgn", "0")):
        return False
    try:
        shells = map(os.path.realpath, procfs.text("/etc/shells").splitlines())
        return os.path.realpath(f"/proc/{pid}/exe") in shells
    except OSError:  # it is another user's
        return False
