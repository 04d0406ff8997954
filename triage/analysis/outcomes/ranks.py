"""Ranks that wait in a collective which the others will not join."""

from collections.abc import Iterator

from triage.analysis.grading import Basis, Doubt, Evidence
from triage.analysis.job import Job
from triage.analysis.outcomes.outcome import Outcome


def rank_outcomes(job: Job) -> Iterator[Outcome]:
    sides = job.by_collective()
    if not sides:
        return
    waiting = [leader for _, leaders in sides for leader in leaders]
    absent = job.having("stuck", "blocked", "unclear")
    late = min(absent, key=lambda cohort: cohort.status == "unclear", default=None)
    if job.having("working") and not (late and late.status == "stuck"):
        return
    if late:
        # A rank that is only blocked could still be woken by one that was not captured.
        is_sure = late.status == "stuck" or (late.status == "blocked" and not job.missing)
        actors, queued = (*late.leaders, waiting[0]), tuple(waiting[1:])
        yield Outcome("straggler", "deadlock", actors, queued=queued, evidence=_shown(is_sure))
    elif len({name for name, _ in sides} - {"a collective"}) > 1 or _all_receive(job):
        usual, *rest = sides[0][1]
        actors, evidence = (*waiting[len(rest) + 1 :], usual), _shown(_are_one_group(job))
        yield Outcome("mismatch", "deadlock", actors, queued=tuple(rest), evidence=evidence)
    elif job.missing:
        yield Outcome("straggler", "deadlock", (waiting[0],), queued=tuple(waiting[1:]))


def _shown(is_sure: bool) -> Evidence:
    return Evidence((Basis.SHOWN,), frozenset() if is_sure else frozenset({Doubt.OTHER_RANKS}))


def _all_receive(job: Job) -> bool:
    sides = dict(job.by_collective())
    return sides.keys() - {"a collective"} == {"recv"} and len(sides["recv"]) > 1


def _are_one_group(job: Job) -> bool:
    """Stacks do not show a collective's process group, so ranks may rightly differ."""
    sides = dict(job.by_collective())
    seen_not_to_move = all(actor.thread.reading for leaders in sides.values() for actor in leaders)
    # A lone rank cannot be a group of its own, but sends and receives are meant to differ.
    has_lone_rank = 1 in map(len, sides.values()) and not sides.keys() & {"send", "recv"}
    return (seen_not_to_move or has_lone_rank) and not job.missing
