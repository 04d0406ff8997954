"""`triage run`: a wrapper that the command does not notice until it hangs."""

import contextlib
import errno
import math
import os
import resource
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from triage import catalogue as catalogues
from triage.capture import procfs
from triage.errors import TriageError
from triage.model import Diagnosis
from triage.watch.audit import Audit
from triage.watch.tree import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, Watcher, end_all, prctl

HUNG = 124
_PASSED_ON = {
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2,
    signal.SIGALRM, signal.SIGWINCH,
}  # fmt: skip


class Outcome(NamedTuple):
    status: int  # negative if a signal ended the command
    diagnosis: Diagnosis | None = None


def run_watched(
    command: Sequence[str],
    timeout: float | None,
    audit_gil: bool,
    accepted: Path | None,
    debugger: str,
    catalogue: Sequence[Path],
    say: Callable[[str], None],
) -> Outcome:
    known = catalogues.load(catalogue)
    watcher = Watcher(_descendants, debugger, known, say)
    with contextlib.ExitStack() as cleanup:
        audit = cleanup.enter_context(Audit(accepted)) if audit_gil else None
        prctl(PR_SET_CHILD_SUBREAPER, 1)  # so that orphans stay in the tree
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
        cleanup.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        cleanup.callback(_reap_all)
        cleanup.callback(end_all, _descendants, politely=False)
        child = _start(command, audit.environment() if audit else None, mask)

        deadline = time.monotonic() + (timeout or math.inf)
        while (status := _wait(child, min(deadline, watcher.next_look))) is None:
            late = time.monotonic() >= deadline
            if late or watcher.is_deadlocked():
                say(
                    f"{command[0]} "
                    + (f"is still running after {timeout:g} s" if late else "has deadlocked")
                    + "; ending it."
                )
                try:
                    return Outcome(HUNG, watcher.diagnose())
                except TriageError as error:
                    say(str(error))
                    return Outcome(HUNG)
        end_all(_descendants, politely=True)
        return Outcome(status, audit.diagnosis(known) if audit else None)


def exit_like(status: int) -> int:
    """Die of the signal that the command died of, so that a shell sees the same."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
        return 128 - status
    return status


def _descendants() -> list[int]:
    return procfs.with_descendants(procfs.children(os.getpid()))


def _start(
    command: Sequence[str], environment: dict[str, str] | None, mask: set[int | signal.Signals]
) -> "subprocess.Popen[bytes]":
    def prepare() -> None:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    try:
        return subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=prepare)
    except OSError as error:
        hint = "Check its name and PATH." if error.errno == errno.ENOENT else "Check its mode."
        raise TriageError(f"Cannot run {command[0]}: {error.strerror}. {hint}") from error


def _wait(child: "subprocess.Popen[bytes]", until: float) -> int | None:
    """The command's status, or None if it still runs at that time."""
    while child.returncode is None and (left := until - time.monotonic()) > 0:
        received = signal.sigtimedwait({*_PASSED_ON, signal.SIGCHLD}, left)
        if received and received.si_signo == signal.SIGCHLD:
            if (status := _reap_all().get(child.pid)) is not None:
                child.returncode = status
        elif received and received.si_pid != child.pid and _reached_only_us(received):
            os.kill(child.pid, received.si_signo)
    return child.returncode


def _reached_only_us(received: signal.struct_siginfo) -> bool:
    """What is typed at the terminal reaches the whole process group without our help."""
    return received.si_code <= 0 or received.si_signo in (signal.SIGHUP, signal.SIGALRM)


def _reap_all() -> dict[int, int]:
    statuses = {}
    with contextlib.suppress(ChildProcessError):
        while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[reaped[0]] = os.waitstatus_to_exitcode(reaped[1])
    return statuses
