"""The process between `triage run` and its command.

It adopts the command's orphans, so its descendants are exactly what the command started; the
wrapper itself may have inherited children from a shell. And it is in the same process group, so
a signal that reached it as well as the wrapper has reached the command too.
"""

import contextlib
import errno
import math
import os
import signal
import subprocess
import time
from collections import defaultdict, deque
from collections.abc import Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Literal, NamedTuple, NoReturn

from triage.capture.linux import procfs
from triage.errors import TriageError
from triage.run.inheritance import Inheritance
from triage.run.processes import (
    PR_SET_CHILD_SUBREAPER,
    PR_SET_PDEATHSIG,
    end_all,
    prctl,
    send_all,
    set_title,
    signal_descriptor,
    starter_of,
)

Ending = Literal["kill", "terminate", "leave"]

_SAME_SENDING = 0.02  # seconds within which pkill or systemd signal one process after another
_TO_CLAIM = 0.3  # seconds for the wrapper to say that a signal reached it too
_MOST_QUEUED = 1 << 16


class _Signal(NamedTuple):
    """A signal that reached the wrapper, at some time between these two."""

    number: int
    earliest: float
    latest: float


class Keeper:
    """The wrapper's side. Every signal must be blocked before one is made."""

    def __init__(self, command: Sequence[str], inherited: Inheritance, deadline: float) -> None:
        self.connection, theirs = Pipe()
        self._status: int | None = None
        self.pid = os.fork()
        if self.pid == 0:
            self.connection.close()
            _keep(theirs, command, inherited, deadline)
        theirs.close()
        started: int | str = self.connection.recv()
        if isinstance(started, str):
            self.end("kill")
            raise TriageError(started)
        self.command = started  # its pid

    def tree(self) -> list[int]:
        return procfs.with_descendants(procfs.children(self.pid))

    def status(self) -> int | None:
        """The command's, negative for a signal, or None while it runs."""
        if self._status is None and self.connection.poll():
            try:
                self._status = self.connection.recv()
            except (EOFError, OSError):  # the keeper was killed, and the command with it
                self._status = -signal.SIGKILL
        return self._status

    def pass_on(self, number: int, earliest: float) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(_Signal(number, earliest, time.monotonic()))

    def end(self, ending: Ending) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(ending)
        os.waitpid(self.pid, 0)
        self.connection.close()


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
        if ending == "kill":  # or one would act on another's end, as on a broken pipe
            send_all(_descendants(), signal.SIGSTOP)
        if ending != "leave":
            end_all(_descendants, politely=ending == "terminate")
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        os._exit(0)


def _descendants() -> list[int]:
    return procfs.with_descendants([os.getpid()])[1:]


def _start(
    command: Sequence[str], inherited: Inheritance, connection: Connection
) -> "subprocess.Popen[bytes]":
    def prepare() -> None:
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        inherited.restore_signals()

    def started(words: Sequence[str]) -> "subprocess.Popen[bytes]":
        environment = inherited.environment
        return subprocess.Popen(words, env=environment, close_fds=False, preexec_fn=prepare)

    try:
        try:
            child = started(command)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            child = started(["/bin/sh", "-c", 'exec "$@"', "sh", *command])  # a script with no #!
    except OSError as error:
        hint = "Check its name and PATH." if error.errno == errno.ENOENT else "Check its mode."
        connection.send(f"Cannot run {command[0]}: {error.strerror}. {hint}")
        raise
    connection.send(child.pid)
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
        self._for_parent: dict[int, float] = {}  # what the command sent to us, and when
        self._last_came: dict[int, float] = {}
        self._unclaimed: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_MOST_QUEUED))

    def run(self) -> Ending:
        signals = signal_descriptor()
        while True:
            self._note_signals()
            self._reap()
            self._tell_parent(sent_before=time.monotonic() - _TO_CLAIM)
            left = min(self._deadline - time.monotonic(), 3600) if self._stopped else None
            left = _TO_CLAIM if self._for_parent else left
            if self._connection in wait([self._connection, signals], left):
                request: _Signal | Ending = self._connection.recv()
                if isinstance(request, str):
                    self._note_signals()
                    self._tell_parent(sent_before=math.inf)
                    return request
                with contextlib.suppress(OSError):  # as when it has become another user's
                    self._pass_on(request)
            elif time.monotonic() >= self._deadline:
                self._follow(stopped=False)  # only the wrapper can act on the timeout

    def _note_signals(self) -> None:
        while received := signal.sigtimedwait(signal.valid_signals(), 0):
            now = self._last_came[received.si_signo] = time.monotonic()
            self._unclaimed[received.si_signo].append(now)
            if received.si_code <= 0 and received.si_pid == self._child.pid:
                self._for_parent[received.si_signo] = now

    def _tell_parent(self, sent_before: float) -> None:
        """A signal that the command sent to its parent alone is for whoever started triage."""
        for number in [n for n, when in self._for_parent.items() if when < sent_before]:
            del self._for_parent[number]
            if parent := starter_of(self._wrapper):
                send_all([parent], number)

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

    def _follow(self, stopped: bool) -> None:
        """The shell knows only the wrapper, so that stops and goes on with the command."""
        if (stopped or self._stopped) and os.getppid() == self._wrapper:
            os.kill(self._wrapper, signal.SIGSTOP if stopped else signal.SIGCONT)
        self._stopped = stopped

    def _pass_on(self, sent: _Signal) -> None:
        reached_us = self._claim(sent)
        if not (reached_us or _queues(sent.number)):  # a wait for each would hold up a burst
            time.sleep(max(0, sent.latest + _SAME_SENDING - time.monotonic()))
            reached_us = self._claim(sent)
        self._for_parent.pop(sent.number, None)  # the wrapper had it too, so it was the group's
        self._reap()
        if self._child.returncode is None:
            has_it = reached_us and os.getpgid(self._child.pid) == os.getpgrp()
            if not has_it or (sent.number == signal.SIGCONT and self._stopped):
                os.kill(self._child.pid, sent.number)

    def _claim(self, sent: _Signal) -> bool:
        """Whether the same signal came here. If so, it stands for no later one."""
        self._note_signals()
        times = self._unclaimed[sent.number]
        while times and times[0] < sent.earliest - _SAME_SENDING:
            times.popleft()
        has_come = bool(times)
        if _queues(sent.number):
            if has_come:
                times.popleft()
            return has_come
        # The others merge while they are pending, so two there may be one here, or one two.
        times.clear()
        return has_come or self._last_came.get(sent.number, 0) > sent.latest - _SAME_SENDING


def _queues(number: int) -> bool:
    return number >= signal.SIGRTMIN
