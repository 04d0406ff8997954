"""The process between `triage run` and its command.

It adopts the command's orphans, so its descendants are exactly what the command started; the
wrapper itself may have inherited children from a shell. And it is in the same process group, so
a signal that reached it as well as the wrapper has reached the command too.
"""

import contextlib
import errno
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Literal, NamedTuple, NoReturn

from triage.capture import procfs
from triage.errors import TriageError
from triage.watch.inheritance import Inheritance
from triage.watch.processes import (
    PR_SET_CHILD_SUBREAPER,
    PR_SET_PDEATHSIG,
    end_all,
    prctl,
    set_title,
)

Ending = Literal["kill", "terminate", "leave"]

_SAME_SENDING = 0.02  # seconds within which pkill or systemd signal one process after another


class _Signal(NamedTuple):
    number: int
    sender: int


class Keeper:
    """The wrapper's side. Every signal must be blocked before one is made."""

    def __init__(self, command: Sequence[str], inherited: Inheritance, deadline: float) -> None:
        self._connection, theirs = Pipe()
        self._status: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            self._connection.close()
            _keep(theirs, command, inherited, deadline)
        theirs.close()
        if problem := self._connection.recv():
            self.end("kill")
            raise TriageError(problem)

    def tree(self) -> list[int]:
        return procfs.with_descendants(procfs.children(self.pid))

    def status(self) -> int | None:
        """The command's, negative for a signal, or None while it runs. SIGCHLD announces it."""
        if self._status is None and self._connection.poll():
            try:
                self._status = self._connection.recv()
            except (EOFError, OSError):  # the keeper was killed, and the command with it
                self._status = -signal.SIGKILL
        return self._status

    def pass_on(self, received: signal.struct_siginfo) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(_Signal(received.si_signo, received.si_pid))

    def end(self, ending: Ending) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(ending)
        os.waitpid(self.pid, 0)
        self._connection.close()


def _keep(
    connection: Connection, command: Sequence[str], inherited: Inheritance, deadline: float
) -> NoReturn:
    ending: Ending = "kill"  # also if the wrapper is killed
    try:
        wrapper = os.getppid()
        prctl(PR_SET_CHILD_SUBREAPER, 1)
        # Or `pkill triage` would pass for a signal to the whole group.
        set_title("keeper", " ".join(["keeper", *command]))
        child = _start(command, inherited, connection)
        kept = connection.fileno()
        os.closerange(0, kept)
        os.closerange(kept + 1, os.sysconf("SC_OPEN_MAX"))
        ending = _Service(connection, child, wrapper, deadline).run()
    finally:
        if ending != "leave":
            end_all(lambda: procfs.with_descendants([os.getpid()])[1:], ending == "terminate")
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        os._exit(0)


def _start(
    command: Sequence[str], inherited: Inheritance, connection: Connection
) -> "subprocess.Popen[bytes]":
    def prepare() -> None:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        inherited.restore_signals()

    try:
        child = subprocess.Popen(
            command, env=inherited.environment, close_fds=False, preexec_fn=prepare
        )
    except OSError as error:
        hint = "Check its name and PATH." if error.errno == errno.ENOENT else "Check its mode."
        connection.send(f"Cannot run {command[0]}: {error.strerror}. {hint}")
        raise
    connection.send(None)
    return child


class _Service:
    def __init__(
        self,
        connection: Connection,
        child: "subprocess.Popen[bytes]",
        wrapper: int,
        deadline: float,
    ) -> None:
        self._connection, self._child = connection, child
        self._wrapper, self._deadline = wrapper, deadline
        self._stopped = False

    def run(self) -> Ending:
        wakeups, waker = os.pipe2(os.O_NONBLOCK)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
        while True:
            self._reap()
            left = min(self._deadline - time.monotonic(), 3600) if self._stopped else None
            ready = wait([self._connection, wakeups], left)
            if wakeups in ready:
                os.read(wakeups, 4096)
            if self._connection in ready:
                request: _Signal | Ending = self._connection.recv()
                if isinstance(request, str):
                    return request
                self._pass_on(request)
            elif time.monotonic() >= self._deadline:
                self._follow(stopped=False)  # only the wrapper can act on the timeout

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while (event := os.waitpid(-1, os.WNOHANG | os.WUNTRACED | os.WCONTINUED))[0]:
                pid, status = event
                if pid != self._child.pid or self._child.returncode is not None:
                    continue
                self._follow(os.WIFSTOPPED(status) and time.monotonic() < self._deadline)
                if os.WIFEXITED(status) or os.WIFSIGNALED(status):
                    self._child.returncode = os.waitstatus_to_exitcode(status)
                    self._connection.send(self._child.returncode)
                    self._tell_wrapper(signal.SIGCHLD)

    def _follow(self, stopped: bool) -> None:
        """The shell knows only the wrapper, so that stops and goes on with the command."""
        if stopped or self._stopped:
            self._tell_wrapper(signal.SIGSTOP if stopped else signal.SIGCONT)
        self._stopped = stopped

    def _tell_wrapper(self, number: int) -> None:
        if os.getppid() == self._wrapper:
            os.kill(self._wrapper, number)

    def _pass_on(self, sent: _Signal) -> None:
        reached_us = _is_pending(sent)
        self._reap()
        if self._child.returncode is not None:
            return
        has_it = reached_us and os.getpgid(self._child.pid) == os.getpgrp()
        if not has_it or (sent.number == signal.SIGCONT and self._stopped):
            with contextlib.suppress(PermissionError):  # it has become another user's
                os.kill(self._child.pid, sent.number)


def _is_pending(sent: _Signal) -> bool:
    # Real-time signals queue, and a wait for each would hold up a burst.
    patience = _SAME_SENDING if sent.number < signal.SIGRTMIN else 0
    while received := signal.sigtimedwait({sent.number}, patience):
        if received.si_pid == sent.sender:
            return True
    return False
