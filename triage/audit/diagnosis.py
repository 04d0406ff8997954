"""The records of every process of a run -> one diagnosis, by the rules of any other."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from triage.audit import gaps
from triage.audit.blocking import BlockingCalls
from triage.audit.cycles import RingSearch
from triage.audit.frames import FrameReader
from triage.audit.orders import Prediction
from triage.audit.records import Records
from triage.audit.reentries import ReentrySearch
from triage.capture.packages import with_packages
from triage.catalogue import Catalogue
from triage.model.diagnosis import Diagnosis
from triage.model.snapshot import Process, Snapshot, Thread
from triage.names import counted, short_function

_MOST_PREDICTIONS = 150
_TOP_CALLS = 6  # of a stack; predictions that agree in these are one


class _Candidate(NamedTuple):
    locks: object  # equal for the ways in which the same locks could deadlock
    hang: Process


def diagnose_audit(
    folder: Path, audits_locks: bool, accepted: Sequence[str], catalogue: Catalogue
) -> tuple[Diagnosis | None, list[str]]:
    """Returns the hazards, if there are any, and what was not watched."""
    reader_with = cache(lambda rights: FrameReader(rights, catalogue))
    blocking, unwatched, predictions = BlockingCalls(), gaps.Gaps(), _Predictions()
    for records in _records_in(folder):
        reader = reader_with(records.rights)
        blocking.add(records, reader)
        if audits_locks:
            unwatched.add(records, reader)
            predictions.add(records, reader)
    warnings = [*unwatched.sentences(), *predictions.sentences()] if audits_locks else []
    hangs = _distinct(predictions.candidates, accepted, catalogue)
    waits = [
        each for each in blocking.threads() if not _is_accepted_wait(each, accepted, catalogue)
    ]
    hangs += [Process(None, tuple(waits), "audit")] if waits else []
    return (_diagnosed(hangs, warnings, catalogue) if hangs else None), warnings


def _records_in(folder: Path) -> Iterator[Records]:
    for path in sorted(folder.iterdir()):
        with suppress(OSError):
            yield Records(path)


class _Predictions:
    def __init__(self) -> None:
        self.candidates: list[_Candidate] = []
        self._places: set[object] = set()
        self._processes = 0
        self._was_cut_short = False

    def add(self, records: Records, reader: FrameReader) -> None:
        self._processes += 1
        rings = RingSearch(records)
        reentries = ReentrySearch(records, lambda at: bool(reader.variable_at(records.modules, at)))
        for prediction in (*rings.predictions(), *reentries.predictions()):
            place = _place_of(prediction)
            if place not in self._places and len(self.candidates) < _MOST_PREDICTIONS:
                from triage.audit.hangs import hang_of  # slow to load, and seldom needed

                locks = self._processes, frozenset(order.lock for order in prediction.orders)
                hang = with_packages(hang_of(prediction, reader), reader.path)
                self.candidates.append(_Candidate(locks, hang))
            self._places.add(place)
        self._was_cut_short |= rings.was_cut_short

    def sentences(self) -> Iterator[str]:
        if not self._processes:
            yield gaps.NOTHING_SEEN
        if self._was_cut_short:
            yield gaps.CUT_SHORT
        if left_out := len(self._places) - len(self.candidates):
            yield f"The audit left out {counted(left_out, 'more prediction')}."


def _place_of(prediction: Prediction) -> object:
    """Is equal for the same code, on any locks and in any process."""
    stacks = (order.records.stack(order.request.stack) for order in prediction.orders)
    return frozenset((stack.native[:_TOP_CALLS], stack.python[:_TOP_CALLS]) for stack in stacks)


def _distinct(
    candidates: Sequence[_Candidate], accepted: Sequence[str], catalogue: Catalogue
) -> list[Process]:
    """Keeps one of each bug that the user has not accepted."""
    hangs, told = [], set()
    for locks, hang in candidates:
        if locks in told or any(
            _is_accepted(thread, accepted, catalogue) for thread in hang.threads
        ):
            continue
        for finding in _diagnosed([hang], [], catalogue).findings[:1]:
            if finding.signature in accepted:
                continue
            if finding.signature not in told:
                hangs.append(hang)
            told |= {locks, finding.signature}
    return hangs


def _is_accepted_wait(wait: Thread, accepted: Sequence[str], catalogue: Catalogue) -> bool:
    findings = (
        _diagnosed([Process(None, (wait,), "audit")], [], catalogue).findings if accepted else ()
    )
    return _is_accepted(wait, accepted, catalogue) or any(f.signature in accepted for f in findings)


def _is_accepted(thread: Thread, accepted: Sequence[str], catalogue: Catalogue) -> bool:
    helper = thread.predicted.taken_through if thread.predicted else None
    takers = [helper, *(thread.frames[use.frame] for use in thread.locks)]
    own = [frame for frame in thread.frames if not catalogue.meaning(frame).runtime]
    for frame in (each for each in (*own, *takers) if each and each.function):
        shown = short_function(frame, 1000)
        names = (frame.function or "", shown, shown.rpartition(".")[2])
        if any(fnmatchcase(name, pattern) for name in names for pattern in accepted):
            return True
    return False


def _diagnosed(
    hangs: Sequence[Process], warnings: Sequence[str], catalogue: Catalogue
) -> Diagnosis:
    from triage.pipeline.diagnose import diagnose

    return diagnose(Snapshot(tuple(hangs), warnings=tuple(warnings)), catalogue)
