"""Outcomes -> the verdict. Each verdict has to be earned, and `inconclusive` is what is left."""

from collections.abc import Sequence

from triage.analysis.outcomes.outcome import Outcome
from triage.model.diagnosis import Verdict
from triage.model.snapshot import Process, Snapshot


def verdict_of(outcomes: Sequence[Outcome], snapshot: Snapshot) -> Verdict:
    sure = {outcome.severity for outcome in outcomes if outcome.is_sure}
    if "deadlock" in sure:
        return "deadlock"
    if "crash" in sure:
        return "crash"
    # A deadlock that is only possible lands here, as does a lead, if it has held something up.
    if any(outcome.is_stalled for outcome in outcomes):
        return "stalled"
    # An actor without a reason always ends up in a fault or a lead, and those are not harmless.
    every_actor_has_a_reason = all(outcome.is_harmless for outcome in outcomes)
    is_whole = bool(snapshot.processes) and all(map(_is_whole, snapshot.processes))
    return "no-deadlock" if every_actor_has_a_reason and is_whole else "inconclusive"


def _is_whole(process: Process) -> bool:
    if process.origin == "audit":  # the command ran to its end
        return True
    lacks_frames = any(thread.top_missing for thread in process.threads)
    return process.complete and not (process.stopped or process.unread or lacks_frames)
