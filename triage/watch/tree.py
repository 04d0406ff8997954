"""Watches a process tree through /proc, and diagnoses and ends it when it hangs."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from triage.capture import debuggers, live, procfs
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model import Diagnosis, Finding, Process, Reading
from triage.pipeline.diagnose import diagnose

# linux/prctl.h
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36

_SHORTEST_INTERVAL = 1.0
_TIME_PER_COST = 150  # seconds between looks for each second of CPU that a look takes
_AFTER_DOUBT = 120.0
_GRACE = 1.0


def prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


class Watcher:
    def __init__(
        self,
        pids: Callable[[], list[int]],
        debugger: str,
        catalogue: Catalogue,
        say: Callable[[str], None],
    ) -> None:
        self._pids, self._debugger, self._catalogue, self._say = pids, debugger, catalogue, say
        self._told = False
        self._confirmed: Diagnosis | None = None
        self.next_look = time.monotonic() + _SHORTEST_INTERVAL

    def postpone(self) -> None:
        self.next_look = max(self.next_look, time.monotonic() + _SHORTEST_INTERVAL)

    def is_deadlocked(self) -> bool:
        """Whether a deadlock is proven that no timeout of the program's own could get it out of."""
        began = time.process_time()
        diagnosis = diagnose(live.read_waits(self._pids()), self._catalogue)
        cost = time.process_time() - began
        self.next_look = time.monotonic() + max(_SHORTEST_INTERVAL, cost * _TIME_PER_COST)
        for finding in diagnosis.findings:
            if _is_proven(finding):
                process = diagnosis.processes[finding.threads[0].process]
                if not (reason := _way_out(diagnosis, process)):
                    # Frames can show that what looked like a glibc lock is not one.
                    with contextlib.suppress(TriageError):  # the tree may just have ended
                        self._confirmed = self._capture()
                        if any(map(_is_proven, self._confirmed.findings)):
                            return True
                    self._confirmed, self.next_look = None, time.monotonic() + _AFTER_DOUBT
                    return False
                if not self._told:
                    self._told = True
                    self._say(
                        f"Process {process.pid} is deadlocked, but {reason}, so it is left to run."
                    )
        return False

    def diagnose(self) -> Diagnosis:
        return self._confirmed or self._capture()

    def _capture(self) -> Diagnosis:
        warnings: tuple[str, ...] = ()
        try:
            chosen = debuggers.chosen(self._debugger)
        except TriageError as error:
            chosen, warnings = [], (f"Frames were guessed. {error}",)
        snapshot = live.capture(self._pids(), chosen, self._catalogue)
        return diagnose(replace(snapshot, warnings=snapshot.warnings + warnings), self._catalogue)


def _is_proven(finding: Finding) -> bool:
    return (finding.severity, finding.confidence) == ("deadlock", "proven")


def _way_out(diagnosis: Diagnosis, deadlocked: Process) -> str | None:
    """The deadlock stays, but the program may stop waiting for it."""
    by_pid = {process.pid: process for process in diagnosis.processes}
    process: Process | None = deadlocked
    while process:
        if process.stopped:
            return f"process {process.pid} is stopped"
        if "SIGALRM" in process.handlers:
            return f"process {process.pid} handles an alarm"
        main, *others = (thread.reading for thread in process.threads)
        if _waits_with_timeout(main):
            return f"the main thread of process {process.pid} waits with a timeout"
        if process is not deadlocked and (
            not _waits_for_good(main) or any(map(_waits_with_timeout, others))
        ):
            return f"its ancestor {process.pid} can still act"
        process = by_pid.get(process.parent)
    return None


def _waits_with_timeout(reading: Reading | None) -> bool:
    return bool(reading and reading.timed and reading.kind not in ("gil", "sleep", "io"))


def _waits_for_good(reading: Reading | None) -> bool:
    return bool(reading and reading.steady and not reading.timed and reading.kind != "sleep")


def end_all(pids: Callable[[], Sequence[int]], politely: bool) -> None:
    """End the processes, and those that they start meanwhile."""

    def alive() -> list[int]:
        return [
            p
            for p in pids()
            if len(procfs.thread_ids(p)) > 1 or procfs.status(p).get("State", "Z")[0] != "Z"
        ]

    def send(number: int) -> None:
        for pid in alive():
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    if politely:
        send(signal.SIGTERM)
    began = time.monotonic()
    while alive() and (waited := time.monotonic() - began) < 5 * _GRACE:
        if not politely or waited > _GRACE:
            send(signal.SIGKILL)
        time.sleep(0.02)
