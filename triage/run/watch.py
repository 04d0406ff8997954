"""`triage watch`: finds each distinct hang of some running processes, and only ever reads them."""

import dataclasses
import time
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from triage.analysis import Analysis
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.verdict import verdict_of
from triage.capture.elf.symbol_table import forget_files
from triage.model.diagnosis import Diagnosis, Finding
from triage.pipeline.diagnose import diagnosis_of
from triage.report.wording import in_order
from triage.rules import signature
from triage.run.lookout import Lookout, id_of
from triage.run.pace import Pace
from triage.run.targets import Targets
from triage.run.watcher import Watcher, Watching

# Shares of a core. With the lookout's, they stay under 1%.
_KNOTS_SHARE, _SWEEPS_SHARE = 0.001, 0.001
_NEWS_SHARE = 0.05  # new places run out, so this is only spent at the start
_SHORTEST_SWEEP, _SHORTEST_GAP = 60.0, 1.0  # seconds
_MOST_SIGNATURES = 10_000


class Hang(NamedTuple):
    diagnosis: Diagnosis
    finding: Finding


class Repeat(NamedTuple):
    signature: str
    times: int


class Watch:
    def __init__(self, targets: Targets, after: float, watching: Watching) -> None:
        self._targets, self._lookout = targets, Lookout(after)
        self._watcher = Watcher(targets, watching, share=_KNOTS_SHARE)
        # What was harmless at a place may not stay so, and a sweep finds that out.
        self._sweep, self._news = Pace(_SWEEPS_SHARE, _SHORTEST_SWEEP), Pace(_NEWS_SHARE, 0)
        self._overdue = Pace(1, _SHORTEST_GAP)
        self._times: Counter[str] = Counter()
        self._going_on: set[Hashable] = set()  # the hangs of the last capture

    def events(self) -> Iterator[Hang | Repeat]:
        """Ends when the processes have. Raises TriageError if none can be read at the start."""
        self._lookout.look(self._targets)
        with self._sweep.checking():
            analysis: Analysis | None = self._watcher.capture()
        while True:
            if analysis:
                yield from self._events_in(analysis)
                analysis = None
                forget_files()
            if self._targets.have_ended:
                return
            due = min(self._lookout.next_look, self._watcher.next_check)
            time.sleep(max(0, due - time.monotonic()))
            analysis = self._checked()

    def _checked(self) -> Analysis | None:
        self._watcher.guarded(lambda: self._lookout.look(self._targets))
        if self._targets.have_ended:
            return None
        if time.monotonic() >= self._watcher.next_check and (found := self._watcher.deadlock()):
            return found.analysis
        is_wanted = (
            (self._overdue.is_due and self._lookout.has_overdue())
            or (self._news.is_due and self._lookout.has_news())
            or self._sweep.is_due
        )
        if not is_wanted:
            return None
        with self._sweep.checking(), self._news.checking(), self._overdue.checking():
            return self._watcher.guarded(self._watcher.capture)

    def _events_in(self, analysis: Analysis) -> Iterator[Hang | Repeat]:
        self._lookout.learn_from(analysis)
        if len(self._times) > _MOST_SIGNATURES:
            self._times.clear()
        before, known, new = self._going_on, set(self._times), []
        self._going_on = set()
        for outcome in filter(self._is_hang, analysis.outcomes):
            name, victims = signature(outcome, analysis), _victims(outcome)
            self._going_on |= victims
            if name not in known:
                new.append(outcome)
                self._times[name] = 1
            elif not victims <= before:
                self._times[name] += 1
                yield Repeat(name, self._times[name])
        if new:
            yield _hang_of(new, analysis)

    def _is_hang(self, outcome: Outcome) -> bool:
        if outcome.is_fault and outcome.is_sure:
            return True
        if not outcome.is_stalled:
            return False
        begun = (
            actor
            for actor in outcome.everyone
            if actor.mid_task or actor.thread.in_task or (outcome.is_fault and not actor.idle)
        )
        return any(self._lookout.overdue_among(begun))


def _victims(outcome: Outcome) -> set[Hashable]:
    """These stay the same for as long as one hang lasts."""
    return {(id_of(actor), actor.thread.request_key) for actor in outcome.actors}


def _hang_of(new: list[Outcome], analysis: Analysis) -> Hang:
    """Leaves out the other faults. One that was reported earlier would take the headline."""
    others = (each for each in analysis.outcomes if not each.is_fault and each not in new)
    outcomes = (*new, *others)
    verdict = verdict_of(outcomes, analysis.graph.snapshot)
    diagnosis = diagnosis_of(dataclasses.replace(analysis, outcomes=outcomes, verdict=verdict))
    return Hang(diagnosis, in_order(diagnosis)[0])
