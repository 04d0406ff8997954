"""`triage run`: a wrapper that the command does not notice until it hangs."""

import contextlib
import dataclasses
import math
import os
import resource
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

from triage.audit.preload import Audit
from triage.capture.linux import procfs
from triage.model.diagnosis import Diagnosis
from triage.names import listed
from triage.pipeline.diagnose import diagnosis_of
from triage.run.inheritance import Inheritance
from triage.run.keeper import Ending, Keeper
from triage.run.processes import signal_descriptor
from triage.run.watcher import Watcher, Watching

HUNG = 124
_ALL_SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_TO_FINISH = 2.0  # seconds
_OUR_OWN_LIMITS = (signal.SIGXCPU, signal.SIGXFSZ)


class Limits(NamedTuple):
    timeout: float | None
    kill_on_deadlock: bool
    kill_children: bool


Report = Callable[[Diagnosis], int]  # returns the exit status that the diagnosis calls for


def run_watched(
    command: Sequence[str], limits: Limits, audit: Audit | None, watching: Watching, report: Report
) -> int:
    """Returns the status, negative for a signal. Signals stay blocked, so none can change it."""
    inherited = Inheritance.read()
    with audit or contextlib.nullcontext():
        if audit:
            environment = audit.environment(inherited.environment)
            inherited = dataclasses.replace(inherited, environment=environment)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, _ALL_SIGNALS)
        deadline = time.monotonic() + (limits.timeout or math.inf)
        keeper = Keeper(command, inherited, deadline)
        ending: Ending = "kill"
        try:
            _let_go_of_streams()
            diagnosis = _watch(command[0], keeper, limits, deadline, watching, report)
            if (status := keeper.status()) is not None:
                ending = "terminate" if limits.kill_children else "leave"
                if limits.kill_children:
                    _await_leftovers(keeper, watching.say)
                elif audit and keeper.tree():
                    audit.keep_shim()
        finally:
            keeper.end(ending)
        if status is not None:
            diagnosis = audit.diagnosis(watching.catalogue, watching.say) if audit else None
    own_status = HUNG if status is None else status
    if diagnosis is None:
        return own_status
    while signal.sigtimedwait(_ALL_SIGNALS, 0):
        pass
    signal.pthread_sigmask(signal.SIG_SETMASK, inherited.blocked)
    reports_status = report(diagnosis)
    return own_status or reports_status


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


def _watch(
    name: str, keeper: Keeper, limits: Limits, deadline: float, watching: Watching, report: Report
) -> Diagnosis | None:
    """Returns when the command has ended or is to be ended, with what is still to be reported."""
    watcher = Watcher(keeper.tree, watching, limits.kill_on_deadlock)
    reported: set[str] = set()
    for _ in _checks(keeper, watcher, deadline):
        deadlock = watcher.deadlock()
        if deadlock is None or keeper.status() is not None:
            continue
        if limits.kill_on_deadlock and deadlock.holds_up(keeper.command):
            watching.say(f"{name} has deadlocked; ending it.")
            return diagnosis_of(deadlock.analysis) if deadlock.is_new else None
        if deadlock.is_new:
            watching.say(f"There is a deadlock in {name}, which is left to run.")
            report(found := diagnosis_of(deadlock.analysis))
            reported.add(found.summary)
    diagnosis = watcher.diagnose() if keeper.status() is None else None
    if keeper.status() is None:
        watching.say(f"{name} is still running after {limits.timeout or 0:g} s; ending it.")
    return None if diagnosis and diagnosis.summary in reported else diagnosis


def _checks(keeper: Keeper, watcher: Watcher, deadline: float) -> Iterator[None]:
    """Passes signals on, and yields whenever a check is due, until the end or the deadline."""
    signals = signal_descriptor()
    none_since = 0.0  # no signal that is now pending came before this
    while True:
        began = time.monotonic()
        for received in iter(lambda: signal.sigtimedwait(_ALL_SIGNALS, 0), None):
            if _is_for_command(received, keeper):
                keeper.pass_on(received.si_signo, none_since)
        none_since = began
        if keeper.status() is not None or time.monotonic() >= deadline:
            return
        if (left := min(deadline, watcher.next_check) - time.monotonic()) > 0:
            wait([signals, keeper.connection], min(left, 3600))
        else:
            yield


def _await_leftovers(keeper: Keeper, say: Callable[[str], None]) -> None:
    """A filter such as `> >(gzip)` has work left when the command exits."""
    deadline = time.monotonic() + _TO_FINISH
    while (left := list(filter(procfs.is_alive, keeper.tree()))) and time.monotonic() < deadline:
        time.sleep(0.01)
    if left:
        names = listed(sorted({procfs.status(pid).get("Name", "?") for pid in left}))
        say(f"Ending {names}, which the command left running.")


def _is_for_command(received: signal.struct_siginfo, keeper: Keeper) -> bool:
    from_kernel = received.si_code > 0
    about_us = received.si_signo == signal.SIGCHLD or (
        from_kernel and received.si_signo in _OUR_OWN_LIMITS
    )
    return not about_us and (from_kernel or received.si_pid not in (keeper.pid, os.getpid()))
