"""Watches a process tree through /proc, and diagnoses it when it hangs."""

import math
import time
from collections.abc import Callable

from triage.analysis import Analysis, analyse
from triage.analysis.outcomes.outcome import Outcome
from triage.capture import live
from triage.capture.stacks import debuggers
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.model.snapshot import Reading
from triage.pipeline.diagnose import diagnosis_of
from triage.pipeline.live import analyse_live
from triage.run.recovery import way_to_recover

_SHORTEST_INTERVAL = 1.0
_TIME_PER_COST = 150  # seconds between checks for each second of CPU that a check takes
_AFTER_DOUBT = 120.0

# The threads of a deadlock, each with the lock or the processes that it waits for.
Knot = frozenset[tuple[int | None, int | None, tuple[int, ...]]]


class Watcher:
    """A fault of its own is told through `say`, and never raised: the program must run on."""

    def __init__(
        self,
        pids: Callable[[], list[int]],
        debugger: str,
        catalogue: Catalogue,
        say: Callable[[str], None],
    ) -> None:
        self._pids, self._debugger, self._catalogue, self._say = pids, debugger, catalogue, say
        self._said: set[str] = set()
        self._suspects: set[Knot] = set()
        self._doubted: dict[Knot, float] = {}  # those that frames did not confirm, and when
        self.confirmed: Analysis | None = None
        self.next_check = time.monotonic() + _SHORTEST_INTERVAL

    def postpone(self) -> None:
        self.next_check = max(self.next_check, time.monotonic() + _SHORTEST_INTERVAL)

    def is_deadlocked(self) -> bool:
        """Whether a deadlock is proven twice from /proc, and then again with its frames."""
        try:
            return self._check()
        except Exception as error:
            self.next_check = math.inf
            self._say(f"Watching failed ({error!r:.200}), so only a timeout will end the command.")
            return False

    def diagnose(self) -> Diagnosis | None:
        try:
            return diagnosis_of(self.confirmed or self._capture())
        except TriageError as error:
            if self._pids():
                self._say(str(error))
        except Exception as error:
            self._say(f"The diagnosis failed: {error!r:.200}. Please report it.")
        return None

    def _check(self) -> bool:
        began = time.process_time()
        snapshot = live.read_waits(self._pids())
        earlier, self._suspects = self._suspects, self._knots(analyse(snapshot, self._catalogue))
        threads = (thread for process in snapshot.processes for thread in process.threads)
        refused = (thread for thread in threads if thread.reading and thread.reading.refused)
        self._suspects |= {frozenset({(thread.tid, None, ())}) for thread in refused}
        rest = 0 if self._suspects and not earlier else time.process_time() - began
        self.next_check = time.monotonic() + max(_SHORTEST_INTERVAL, rest * _TIME_PER_COST)
        for lack in (lack for process in snapshot.processes for lack in process.unread):
            self._say_once(f"Cannot read {lack}, so a deadlock may last until the timeout.")
        long_ago = time.monotonic() - _AFTER_DOUBT
        lasting = [
            k for k in self._suspects & earlier if self._doubted.get(k, long_ago) <= long_ago
        ]
        self._doubted |= dict.fromkeys(lasting, time.monotonic())
        return bool(lasting) and self._confirm()

    def _confirm(self) -> bool:
        """Only frames show that what has the shape of a lock is one."""
        try:
            analysis = self._capture()
        except TriageError:  # the tree has just ended
            return False
        suspected = {tid for knot in self._suspects for tid, _, _ in knot}
        if any(tid in suspected for knot in self._knots(analysis) for tid, _, _ in knot):
            self.confirmed = analysis
        return self.confirmed is not None

    def _knots(self, analysis: Analysis) -> set[Knot]:
        """The proven deadlocks that nothing of the program's own could get it out of."""
        knots = set()
        for outcome in analysis.outcomes:
            if (outcome.severity, outcome.confidence) != ("deadlock", "proven"):
                continue
            pid = analysis.graph.process_of(outcome.actors[0]).facts.pid
            if reason := way_to_recover(outcome, analysis.graph, self._pids()):
                self._say_once(
                    f"Process {pid} looks deadlocked, but {reason}, so it is left to run."
                )
            else:
                knots.add(_knot(outcome))
        return knots

    def _capture(self) -> Analysis:
        try:
            chosen = debuggers.chosen(self._debugger)
        except TriageError as error:
            self._say_once(str(error))
            chosen = debuggers.installed()
        return analyse_live(self._pids(), chosen, self._catalogue)

    def _say_once(self, notice: str) -> None:
        sort = "".join(filter(str.isalpha, notice))  # whichever process it is about
        if sort not in self._said:
            self._said.add(sort)
            self._say(notice)


def _knot(outcome: Outcome) -> Knot:
    # Frames can change which waiter stands for an orphaned lock, so all of them count.
    waiters = (actor for resource in outcome.resources for actor in resource.waiters)
    actors = outcome.actors if outcome.shape == "cycle" else waiters
    readings = ((actor.thread.tid, actor.thread.reading or Reading(None)) for actor in actors)
    return frozenset((tid, reading.address, reading.peers) for tid, reading in readings)
