"""`triage run`: a wrapper that the command does not notice until it hangs."""

import contextlib
import dataclasses
import math
import os
import resource
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

from triage import catalogue as catalogues
from triage.audit.gil import Audit
from triage.capture.linux import procfs
from triage.model.diagnosis import Diagnosis
from triage.names import listed
from triage.run.inheritance import Inheritance
from triage.run.keeper import Ending, Keeper
from triage.run.processes import signal_descriptor
from triage.run.watcher import Watcher

HUNG = 124
_ALL_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_TO_FINISH = 2.0  # seconds
_OUR_OWN_LIMITS = (signal.SIGXCPU, signal.SIGXFSZ)


class Outcome(NamedTuple):
    status: int  # negative if a signal ended the command
    diagnosis: Diagnosis | None = None


def run_watched(
    command: Sequence[str],
    timeout: float | None,
    audit: Audit | None,
    leave_children: bool,
    debugger: str,
    catalogue: Sequence[Path],
    say: Callable[[str], None],
) -> Outcome:
    """Signals stay blocked unless there is a report, so that none can change the exit status."""
    inherited = Inheritance.read()
    with audit or contextlib.nullcontext():
        known = catalogues.load(catalogue)
        if audit:
            environment = audit.environment(inherited.environment)
            inherited = dataclasses.replace(inherited, environment=environment)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
        deadline = time.monotonic() + (timeout or math.inf)
        keeper = Keeper(command, inherited, deadline)
        ending: Ending = "kill"
        try:
            _let_go_of_streams()
            watcher = Watcher(keeper.tree, debugger, known, say)
            diagnosis = _watch(keeper, watcher, deadline)
            if (status := keeper.status()) is None:
                late = f"is still running after {timeout or 0:g} s"
                say(f"{command[0]} {'has deadlocked' if watcher.confirmed else late}; ending it.")
                outcome = Outcome(HUNG, diagnosis)
            else:
                ending = "leave" if leave_children else "terminate"
                if not leave_children:
                    _await_leftovers(keeper, say)
                elif audit and keeper.tree():
                    audit.keep_shim()
                outcome = Outcome(status)
        finally:
            keeper.end(ending)
        if audit and ending != "kill":
            outcome = outcome._replace(diagnosis=audit.diagnosis(known))
    if outcome.diagnosis:
        while signal.sigtimedwait(_ALL_SIGNALS, 0):
            pass
        signal.pthread_sigmask(signal.SIG_SETMASK, inherited.blocked)
    return outcome


def exit_like(status: int) -> int:
    """Die of the signal that the command died of, so that a shell sees the same."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status in _ALL_SIGNALS:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
        return 128 - status
    return status


def _let_go_of_streams() -> None:
    """So that the other end of a pipe sees it when the command closes its end."""
    with Path(os.devnull).open("r+b") as nothing:
        for descriptor in procfs.descriptors(os.getpid()):
            with contextlib.suppress(OSError):
                if descriptor != 2 and os.get_inheritable(descriptor):  # Python's own are not
                    os.dup2(nothing.fileno(), descriptor)


def _watch(keeper: Keeper, watcher: Watcher, deadline: float) -> Diagnosis | None:
    """Until the command ends or hangs."""
    signals = signal_descriptor()
    none_since = 0.0  # no signal that is now pending came before this
    while True:
        began = time.monotonic()
        for received in iter(lambda: signal.sigtimedwait(_ALL_SIGNALS, 0), None):
            if _is_for_command(received, keeper):
                keeper.pass_on(received.si_signo, none_since)
        none_since = began
        if keeper.status() is not None:
            return None
        if (left := min(deadline, watcher.next_check) - time.monotonic()) > 0:
            wait([signals, keeper.connection], min(left, 3600))
        elif time.monotonic() >= deadline or watcher.is_deadlocked():
            return watcher.diagnose()


def _await_leftovers(keeper: Keeper, say: Callable[[str], None]) -> None:
    """A filter such as `> >(gzip)` has work left when the command exits."""
    deadline = time.monotonic() + _TO_FINISH
    while (left := list(filter(procfs.is_alive, keeper.tree()))) and time.monotonic() < deadline:
        time.sleep(0.01)
    if left:
        names = listed(sorted({procfs.status(pid).get("Name", "?") for pid in left}))
        say(f"Ending {names}, which the command left running; --leave-children would not.")


def _is_for_command(received: signal.struct_siginfo, keeper: Keeper) -> bool:
    from_kernel = received.si_code > 0
    about_us = received.si_signo == signal.SIGCHLD or (
        from_kernel and received.si_signo in _OUR_OWN_LIMITS
    )
    return not about_us and (from_kernel or received.si_pid not in (keeper.pid, os.getpid()))
