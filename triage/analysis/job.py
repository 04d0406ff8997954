"""Which processes are the ranks of a distributed job, and the calls in which each waits."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.processes import IndexedProcess
from triage.model.job import (
    DEFAULT_GROUP,
    EVERY_RANK,
    STORE,
    UNRECORDED,
    Collective,
    ProcessGroup,
)
from triage.names import is_in_package

_MOST_RANKS = 1 << 20


@dataclass(frozen=True, eq=False)
class Rank:
    process: IndexedProcess
    calls: Mapping[Actor, Collective]

    @property
    def number(self) -> int | None:
        return self.process.facts.rank

    @cached_property
    def leader(self) -> Actor:
        """The thread that speaks for it."""
        main = self.process.main
        return main if main in self.calls else next(iter(self.calls), main)

    @property
    def call(self) -> Collective | None:
        """The collective in which it waits for other ranks. A key may come from anyone."""
        call = self.calls.get(self.leader)
        return call if call and call.operation != STORE else None

    @cached_property
    def groups(self) -> dict[str | None, ProcessGroup]:
        return {group.name: group for group in self.process.facts.process_groups}

    @cached_property
    def is_transferring(self) -> bool:
        """Whether its backend's own threads are getting on with a collective."""
        backend = (a for a in self.process.distinct if a.stack.is_helper and a.stack.has("rank"))
        return any(
            actor.computes or (actor.stack.collective and _moves(actor)) for actor in backend
        )

    @cached_property
    def has_other_caller(self) -> bool:
        """Whether another thread runs the program's code, and so might make a call for it."""
        others = (a for a in self.process.distinct if a is not self.leader and a.can_go_on)
        frames = (actor.frames[index] for actor in others for index in actor.stack.own)
        is_python = self.leader.stack.python
        return any(f.python and not is_in_package(f.file) if is_python else f.file for f in frames)

    def members_of(self, group: str | None) -> tuple[int, ...] | None:
        if group == DEFAULT_GROUP:
            return EVERY_RANK
        return self.groups[group].members if group in self.groups else None

    def counterpart_of(self, waiter: Actor) -> Actor:
        """Its thread that has the same job as a thread of another rank."""
        alike = () if waiter.main else self.process.found_at("start", waiter.stack.start)
        return alike[0][0] if alike else self.process.main if waiter.main else self.leader


@dataclass(frozen=True, eq=False)
class Job:
    ranks: tuple[Rank, ...]

    @cached_property
    def by_number(self) -> dict[int | None, Rank]:
        return {rank.number: rank for rank in self.ranks if rank.number is not None}

    @cached_property
    def size(self) -> int:
        sizes = (max(r.process.facts.world_size or 0, (r.number or 0) + 1) for r in self.ranks)
        return min(max(sizes), _MOST_RANKS) if self.by_number else len(self.ranks)

    @cached_property
    def missing(self) -> tuple[int, ...]:
        numbers = range(self.size) if self.by_number else ()
        return tuple(number for number in numbers if number not in self.by_number)


def jobs_of(processes: Sequence[IndexedProcess]) -> tuple[Job, ...]:
    """The largest comes first. A process that waits in a collective, but is no rank, is its own."""
    ranks = [Rank(process, _calls_of(process)) for process in _rank_processes(processes)]
    jobs = [Job(tuple(each)) for each in _by_launcher(ranks)]
    placed = {rank.process for rank in ranks}
    others = (Rank(process, _calls_of(process)) for process in processes if process not in placed)
    jobs += (Job((rank,)) for rank in others if rank.calls)
    return tuple(sorted(jobs, key=lambda job: -len(job.ranks)))


def _rank_processes(processes: Sequence[IndexedProcess]) -> list[IndexedProcess]:
    marked = {
        p for p in processes if any(a.stack.has("rank") or a.stack.collective for a in p.distinct)
    }
    by_rank: dict[int, list[IndexedProcess]] = defaultdict(list)
    for process in processes:
        if process.facts.rank is not None:
            by_rank[process.facts.rank].append(process)
    if not by_rank:
        return [p for p in processes if p in marked or (marked and p.facts.origin == "dump")]

    # A rank's wrapper scripts and workers inherit its number.
    def fit(process: IndexedProcess) -> tuple[bool, bool, bool]:
        wrapper = all(actor.kind == "child" for actor in process.actors)
        is_marked = process in marked and not process.facts.forked
        return is_marked and not process.children, is_marked, not wrapper

    return [
        process
        for alike in by_rank.values()
        for process in list(filter(_was_read_as_rank, alike)) or [max(alike, key=fit)]
    ]


def _was_read_as_rank(process: IndexedProcess) -> bool:
    facts = process.facts
    return bool(facts.process_groups) or any(thread.collective for thread in facts.threads)


def _by_launcher(ranks: list[Rank]) -> list[list[Rank]]:
    """Two ranks with one number belong to two jobs, which only their parents tell apart."""
    if not _has_repeats(ranks):
        return [ranks] if ranks else []
    by_parent: dict[object, list[Rank]] = defaultdict(list)
    for rank in ranks:
        by_parent[rank.process.facts.host, rank.process.facts.parent].append(rank)
    return [
        job
        for siblings in by_parent.values()
        for job in ([[rank] for rank in siblings] if _has_repeats(siblings) else [siblings])
    ]


def _has_repeats(ranks: list[Rank]) -> bool:
    counts = Counter(rank.number for rank in ranks if rank.number is not None)
    return any(count > 1 for count in counts.values())


def _calls_of(process: IndexedProcess) -> dict[Actor, Collective]:
    waiting = [actor for actor in process.actors if actor.kind == "collective"]
    return {actor: _call_of(actor, process) for actor in waiting}


def _call_of(actor: Actor, process: IndexedProcess) -> Collective:
    """Joins what its frames show, what its variables say, and what the recorder has pending."""
    own, shown = actor.thread.collective or Collective(), actor.stack.collective
    if own.operation or own.number is not None:
        return own
    waiting_in = [group for group in process.facts.process_groups if group.pending]
    candidates = [
        group.pending
        for group in waiting_in
        if group.queues or (shown not in UNRECORDED and own.group in (None, group.name))
    ]
    # gloo's groups are independent, so with several pending it could be waiting for any.
    is_plain = len(candidates) == 1 or any(group.queues for group in waiting_in)
    if candidates and candidates[0] and is_plain and shown != STORE:
        pending = candidates[0]
        is_that_call = (pending.operation, pending.group) == (shown, own.group)
        return replace(pending, peer=own.peer) if is_that_call and own.peer is not None else pending
    carried = (other.stack.collective for other in process.distinct if other.stack.is_helper)
    return replace(own, operation=shown or next(filter(None, carried), None))


def _moves(actor: Actor) -> bool:
    return actor.motion is Motion.MOVED or actor.kind == "running"
