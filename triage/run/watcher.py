"""Watches a process tree through /proc, and diagnoses it when it hangs."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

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

_SHORTEST_INTERVAL = 1.0
_SHARE = 1 / 150  # of a core
_AFTER_DOUBT = 120.0  # seconds before frames that did not confirm a deadlock are taken again
_WHILE_IT_SPREADS = 5.0  # the same, for a deadlock that does not hold up the command yet

# The threads of a deadlock, each with the lock or the processes that it waits for.
Knot = frozenset[tuple[int | None, int | None, tuple[int, ...]]]


T = TypeVar("T")


class Watching(NamedTuple):
    debugger: str
    stop: bool
    catalogue: Catalogue
    say: Callable[[str], None]


class Deadlock(NamedTuple):
    analysis: Analysis
    is_new: bool

    def holds_up(self, pid: int) -> bool:
        """Whether the main thread of that process can never go on."""
        graph = self.analysis.graph
        mains = (process.main for process in graph.processes if process.facts.pid == pid)
        return any(m.is_surely_blocked and graph.waits[m] in graph.surely_stuck for m in mains)


class Watcher:
    """A fault of its own is told through `say`, and never raised: the program must run on."""

    def __init__(
        self,
        pids: Callable[[], list[int]],
        watching: Watching,
        follows_spread: bool = False,
        share: float = _SHARE,
    ) -> None:
        """With `follows_spread`, a deadlock is looked at again and again, as it may spread."""
        self._pids, self._watching, self._share = pids, watching, share
        self._after_report = _WHILE_IT_SPREADS if follows_spread else math.inf
        self._said: set[str] = set()
        self._suspects: set[Knot] = set()
        self._due: dict[Knot, float] = {}  # when each is next worth a capture with frames
        self._deadlocked: set[int | None] = set()  # the ids of the threads reported so far
        self.next_check = time.monotonic() + _SHORTEST_INTERVAL

    def postpone(self) -> None:
        self.next_check = max(self.next_check, time.monotonic() + _SHORTEST_INTERVAL)

    def deadlock(self) -> Deadlock | None:
        """A deadlock that is proven twice from /proc, and then again with its frames."""
        try:
            lasting = self._lasting_knots()
            return self._confirmed(lasting) if lasting else None
        except Exception as error:
            self.next_check = math.inf
            self._watching.say(
                f"Watching failed ({error!r:.200}), so a deadlock is not seen at once."
            )
            return None

    def diagnose(self) -> Diagnosis | None:
        return self.guarded(lambda: diagnosis_of(self.capture()))

    def guarded(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except TriageError as error:
            if self._pids():
                self._say_once(str(error))
        except Exception as error:
            self._say_once(f"The diagnosis failed: {error!r:.200}. Please report it.")
        return None

    def _lasting_knots(self) -> list[Knot]:
        began = time.process_time()
        snapshot = live.read_waits(self._pids())
        earlier = self._suspects
        self._suspects = _proven_knots(analyse(snapshot, self._watching.catalogue))
        threads = (thread for process in snapshot.processes for thread in process.threads)
        refused = (thread for thread in threads if thread.reading and thread.reading.refused)
        self._suspects |= {frozenset({(thread.tid, None, ())}) for thread in refused}
        rest = 0 if self._suspects and not earlier else time.process_time() - began
        self.next_check = time.monotonic() + max(_SHORTEST_INTERVAL, rest / self._share)
        for lack in (lack for process in snapshot.processes for lack in process.unread):
            self._say_once(f"Cannot read {lack}, so a deadlock there would not be seen.")
        now = time.monotonic()
        return [knot for knot in self._suspects & earlier if self._due.get(knot, now) <= now]

    def _confirmed(self, knots: list[Knot]) -> Deadlock | None:
        """Only frames show that what has the shape of a lock is one."""
        try:
            analysis = self.capture()
        except TriageError:  # the tree has just ended
            return None
        suspected = {tid for knot in knots for tid, _, _ in knot}
        confirmed = suspected & {tid for knot in _proven_knots(analysis) for tid, _, _ in knot}
        rest = self._after_report if confirmed else _AFTER_DOUBT
        self._due |= dict.fromkeys(knots, time.monotonic() + rest)
        if not confirmed:
            return None
        is_new = not confirmed <= self._deadlocked
        self._deadlocked |= confirmed
        return Deadlock(analysis, is_new)

    def capture(self) -> Analysis:
        """Unlike the others, this raises TriageError."""
        try:
            chosen = debuggers.chosen(self._watching.debugger)
        except TriageError as error:
            self._say_once(str(error))
            chosen = debuggers.installed()
        if not (pids := self._pids()):
            raise TriageError("The processes have ended.")
        return analyse_live(pids, chosen, self._watching.catalogue, self._watching.stop)

    def _say_once(self, notice: str) -> None:
        sort = "".join(filter(str.isalpha, notice))  # whichever process it is about
        if sort not in self._said:
            self._said.add(sort)
            self._watching.say(notice)


def _proven_knots(analysis: Analysis) -> set[Knot]:
    deadlocks = (outcome for outcome in analysis.outcomes if outcome.severity == "deadlock")
    return {_knot(each) for each in deadlocks if each.confidence == "proven" or _was_refused(each)}


def _was_refused(outcome: Outcome) -> bool:
    """Whether the kernel itself found the cycle. Only a stop would show all of its locks."""
    readings = (actor.thread.reading for actor in outcome.actors)
    return outcome.confidence == "likely" and any(each and each.refused for each in readings)


def _knot(outcome: Outcome) -> Knot:
    # Frames can change which waiter stands for an orphaned lock, so all of them count.
    waiters = (actor for resource in outcome.resources for actor in resource.waiters)
    actors = outcome.actors if outcome.shape == "cycle" else waiters
    readings = ((actor.thread.tid, actor.thread.reading or Reading(None)) for actor in actors)
    return frozenset((tid, reading.address, reading.peers) for tid, reading in readings)
