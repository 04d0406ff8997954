"""Watches a process tree through /proc, and diagnoses and ends it when it hangs."""

import contextlib
import ctypes
import os
import signal
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from triage.analysis import Analysis, analyse
from triage.analysis.escapes import escape_from
from triage.analysis.outcomes.outcome import Outcome
from triage.capture import debuggers, live, procfs
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model import Diagnosis
from triage.pipeline.diagnose import diagnosis_of

# linux/prctl.h
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36

_SHORTEST_INTERVAL = 1.0
_TIME_PER_COST = 150  # seconds between looks for each second of CPU that a look takes
_AFTER_DOUBT = 120.0
_GRACE = 1.0
_ESCAPES = {
    "stopped": "process {} is stopped",
    "alarm": "process {} handles an alarm",
    "timeout": "the main thread of process {} waits with a timeout",
    "ancestor": "its ancestor {} can still act",
}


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
        self._confirmed: Analysis | None = None
        self.next_look = time.monotonic() + _SHORTEST_INTERVAL

    def postpone(self) -> None:
        self.next_look = max(self.next_look, time.monotonic() + _SHORTEST_INTERVAL)

    def is_deadlocked(self) -> bool:
        """Whether a deadlock is proven that no timeout of the program's own could get it out of."""
        began = time.process_time()
        analysis = analyse(live.read_waits(self._pids()), self._catalogue)
        cost = time.process_time() - began
        self.next_look = time.monotonic() + max(_SHORTEST_INTERVAL, cost * _TIME_PER_COST)
        for outcome in _proven(analysis):
            scene = analysis.graph.scene_of(outcome.actors[0])
            if (escape := escape_from(scene)) is None:
                return self._confirm()
            if not self._told:
                self._told = True
                reason = _ESCAPES[escape.way].format(escape.pid)
                pid = scene.process.pid
                self._say(f"Process {pid} is deadlocked, but {reason}, so it is left to run.")
        return False

    def diagnose(self) -> Diagnosis:
        return diagnosis_of(self._confirmed or self._capture())

    def _confirm(self) -> bool:
        """Frames can show that what looked like a glibc lock is not one."""
        with contextlib.suppress(TriageError):  # the tree may just have ended
            if _proven(analysis := self._capture()):
                self._confirmed = analysis
                return True
        self.next_look = time.monotonic() + _AFTER_DOUBT
        return False

    def _capture(self) -> Analysis:
        warnings: tuple[str, ...] = ()
        try:
            chosen = debuggers.chosen(self._debugger)
        except TriageError as error:
            chosen, warnings = [], (f"Frames were guessed. {error}",)
        snapshot = live.capture(self._pids(), chosen, self._catalogue)
        return analyse(replace(snapshot, warnings=snapshot.warnings + warnings), self._catalogue)


def _proven(analysis: Analysis) -> list[Outcome]:
    return [o for o in analysis.outcomes if (o.severity, o.confidence) == ("deadlock", "proven")]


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
