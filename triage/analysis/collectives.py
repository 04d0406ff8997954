"""A collective is a resource of its group, which the members that have not arrived can release."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.candidates import Candidates
from triage.analysis.clues.clue import Clue, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.job import Job, Rank
from triage.analysis.waits import Resource
from triage.model.job import BATCH, EVERY_RANK, PAIRWISE, RECEIVE, SEND, STORE, Collective

_ANSWERS = {SEND: (RECEIVE, BATCH, None), RECEIVE: (SEND, BATCH, None), BATCH: (*PAIRWISE, None)}


@dataclass(frozen=True)
class Attendance:
    """Who has come to one call, and who has not."""

    job: Job
    call: Collective
    callers: tuple[Rank, ...]
    absent: tuple[Rank, ...]
    uncaptured: tuple[int, ...]  # the members that the snapshot lacks
    is_guess: bool  # its members are not known, so the absent ranks may have no part in it
    finished_by: tuple[Rank, ...] = ()


class _Members(NamedTuple):
    ranks: Sequence[Rank]
    uncaptured: tuple[int, ...]


def attendances_of(job: Job) -> Iterator[tuple[Resource, Attendance]]:
    by_call: dict[object, list[tuple[Rank, Actor]]] = defaultdict(list)
    for rank in job.ranks:
        for actor, call in rank.calls.items():
            if actor.motion is not Motion.MOVED:
                sender = rank if call.operation in PAIRWISE and call.peer is not None else None
                by_call[call, rank.members_of(call.group), sender, actor.main].append((rank, actor))
    for callers in by_call.values():
        rank, first = callers[0]
        attendance = _attendance(job, rank.calls[first], tuple(each for each, _ in callers))
        waiters = tuple(actor for _, actor in callers)
        yield Resource("collective", waiters, first, None, collective=attendance.call), attendance


def candidates_for(resource: Resource, attendance: Attendance) -> Candidates:
    """A doubt about an absent rank leaves it out of those that a sure finding may rest on."""
    sure: list[Clue] = []
    best: list[Clue] = []
    shared_doubt = _doubt_on_wait(resource, attendance)
    doubts = dict.fromkeys(filter(None, [shared_doubt]))
    for rank in attendance.absent:
        differs = any(conflicts(attendance.call, call) for call in rank.calls.values())
        basis = Basis.READ if differs else _basis(rank, attendance)
        reason = _reason(rank, attendance, differs)
        actor = rank.counterpart_of(resource.first)
        best.append(Clue(resource, actor, Strength.HOLDS, reason, basis=basis))
        # Its number is used up, so no later call can mend it.
        is_final = differs and not attendance.call.was_left
        doubt = None if is_final else shared_doubt or _doubt_on_absence(rank, attendance)
        sure += [] if doubt else best[-1:]
        doubts |= dict.fromkeys(filter(None, [doubt]))
    if attendance.uncaptured:
        doubts["some of its ranks were not captured"] = None
    if not resource.needs_all and (doubts or not best):
        sure = []
    others = [unseen(resource, doubt) for doubt in doubts or ["its ranks may all have come"]]
    return Candidates(sure or others, best or others)


def conflicts(call: Collective, other: Collective) -> bool:
    """Whether they are the same collective of one group, and yet differ."""
    is_numbered = call.group is not None and call.number is not None
    in_same_turn = (call.group, call.number) == (other.group, other.number)
    return is_numbered and in_same_turn and not _may_be_same(call, other)


def _attendance(job: Job, call: Collective, callers: tuple[Rank, ...]) -> Attendance:
    if any(rank.is_transferring for rank in callers):
        return Attendance(job, call, callers, (), (), is_guess=False)
    members = _members(job, call, callers[0])
    present = set(callers)
    others = [rank for rank in (members.ranks if members else job.ranks) if rank not in present]
    absent = tuple(rank for rank in others if not _has_arrived(rank, call, callers[0]))
    if (
        members
        and call.operation != STORE
        and (call.peer is not None or call.operation not in PAIRWISE)
    ):
        finished_by = tuple(rank for rank in others if _has_finished(rank, call))
        return Attendance(job, call, callers, absent, members.uncaptured, False, finished_by)
    if call.operation in PAIRWISE and len(absent) < len(others):  # one of them may be its peer
        absent = ()
    elif call.operation in (SEND, RECEIVE) and not others and not job.missing:
        absent = callers[1:2]  # they all wait for each other
    elif call.operation != STORE:
        absent = _likeliest(job, call, absent)
    return Attendance(job, call, callers, absent, job.missing, is_guess=True)


def _members(job: Job, call: Collective, caller: Rank) -> _Members | None:
    numbers = call.late or caller.members_of(call.group)
    if call.operation in PAIRWISE and call.peer is not None:
        numbers = (call.peer,)
    if numbers == EVERY_RANK:
        return _Members(job.ranks, job.missing)
    if numbers is not None and job.by_number:
        ranks = [job.by_number[number] for number in numbers if number in job.by_number]
        return _Members(ranks, tuple(n for n in numbers if n not in job.by_number))
    # gloo's recorder lists no members, but a rank that has entries for a group is one.
    known = [rank for rank in job.ranks if call.group in rank.groups]
    is_enough = any(not _has_arrived(rank, call, caller) for rank in known)
    return _Members(known, ()) if is_enough else None


def _likeliest(job: Job, call: Collective, absent: tuple[Rank, ...]) -> tuple[Rank, ...]:
    """A rank that is in no collective explains more than one that is in another."""
    if elsewhere := tuple(rank for rank in absent if rank.call is None):
        return elsewhere
    if call.group is not None and job.missing:
        return ()
    kind = call.operation, call.group
    return tuple(r for r in absent if r.call and (r.call.operation, r.call.group) != kind)


def _has_arrived(rank: Rank, call: Collective, caller: Rank) -> bool:
    theirs = rank.calls.values()
    if call.operation in _ANSWERS:
        answers = _ANSWERS[call.operation]
        return any(
            each.operation in answers and each.peer in (None, caller.number) for each in theirs
        )
    if call.operation == STORE:
        return any(each.operation == STORE for each in theirs)
    if any(conflicts(call, each) for each in theirs):
        return False
    group = rank.groups.get(call.group)
    reached = (group.finished if group.queues else group.issued) if group else None
    if call.number is not None and reached is not None and reached >= call.number:
        return True
    return any(_may_be_same(call, each) for each in theirs)


def _has_finished(rank: Rank, call: Collective) -> bool:
    """gloo's recorder counts a collective that has failed as finished."""
    group = rank.groups.get(call.group)
    if group is None or not group.queues or call.number is None:
        return False
    return (group.finished or 0) >= call.number


def _may_be_same(call: Collective, other: Collective) -> bool:
    fields = ("operation", "group", "number", "peer", "size")
    pairs = ((getattr(call, name), getattr(other, name)) for name in fields)
    return all(ours is None or theirs is None or ours == theirs for ours, theirs in pairs)


def _basis(absent: Rank, attendance: Attendance) -> Basis:
    if attendance.is_guess:
        return Basis.GUESSED
    group = absent.groups.get(attendance.call.group)
    is_counted = attendance.call.number is not None and group and group.issued is not None
    return Basis.READ if is_counted or attendance.call.late else Basis.SHOWN


def _reason(rank: Rank, attendance: Attendance, differs: bool) -> str:
    call, group = attendance.call, rank.groups.get(attendance.call.group)
    if differs:
        return f"it made another call as collective {call.number} of that group"
    if attendance.is_guess:
        return "it is not in that call"
    if call.late:
        return "the error names it"
    if call.operation in PAIRWISE:
        return "it is the peer of that call"
    if call.number is not None and group and group.issued is not None:
        if group.issued < call.number:
            return f"its latest collective of that group is number {group.issued}"
        return "it has issued that collective, but behind one that has not finished"
    return "it is a member of that group, and is not in that call"


def _doubt_on_wait(resource: Resource, attendance: Attendance) -> str | None:
    call, job, first = attendance.call, attendance.job, resource.first
    origin = attendance.callers[0].process.facts.origin
    if call.operation in (STORE, BATCH) or call.was_left:
        return "another rank, or another call, may yet answer it"
    # MPI spins, and a spin that leaves the stack as it is has been watched for a while already.
    is_watched = first.thread.is_busy and not attendance.callers[0].groups
    has_lasted = is_watched or any(waiter.is_held_up for waiter in resource.waiters)
    if origin in ("live", "remains") and not has_lasted:
        return "it is not known to have lasted"
    if attendance.is_guess and not _is_stuck_in_any_group(job, origin):
        return "the groups of these ranks are not known"
    return None


def _is_stuck_in_any_group(job: Job, origin: str) -> bool:
    elsewhere = [rank for rank in job.ranks if rank.call is None]
    if job.missing or origin == "remains" or any(r.leader.can_go_on for r in job.ranks):
        return False
    if elsewhere or origin == "live":
        return len(elsewhere) <= 1
    # In a dump, several ranks may be on their way through a collective of their own. A lone one
    # cannot be, unless it sends or receives.
    sides: dict[str | None, int] = defaultdict(int)
    for call in filter(None, (rank.call for rank in job.ranks)):
        sides[call.operation] += 1
    return 1 in sides.values() and sides.keys().isdisjoint(PAIRWISE)


def _doubt_on_absence(rank: Rank, attendance: Attendance) -> str | None:
    call, group = attendance.call, rank.groups.get(attendance.call.group)
    if rank.has_other_caller:
        return "another thread of the absent rank may make that call"
    if rank.is_transferring:
        return "data is still moving"
    is_unrecorded = call.number is not None and (group is None or group.issued is None)
    if is_unrecorded and rank.process.facts.origin == "remains":
        return "it is not known how far the absent rank had got"
    return None
