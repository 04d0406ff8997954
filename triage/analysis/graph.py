"""Snapshot -> the wait-for graph, with what is stuck in it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from operator import attrgetter

from triage.analysis.actors import Actor
from triage.analysis.candidates import candidates_of
from triage.analysis.clues import clues_on
from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.collectives import Attendance, attendances_of, candidates_for
from triage.analysis.job import Job, Rank, jobs_of
from triage.analysis.processes import IndexedProcess, indexed_processes
from triage.analysis.progress import Releasers, narrowed, stuck_resources
from triage.analysis.waits import Resource
from triage.catalogue import Catalogue
from triage.model.kinds import JOINS
from triage.model.snapshot import Snapshot

_MOST_GENERATIONS = 4


@dataclass(frozen=True, eq=False)
class Graph:
    snapshot: Snapshot
    catalogue: Catalogue
    processes: tuple[IndexedProcess, ...]
    waits: Mapping[Actor, Resource]
    candidates: Releasers  # for each resource, every releaser that no fact rules out
    best: Releasers  # the best supported of those
    surely_stuck: set[Resource]  # none of the candidates will ever run
    stuck: set[Resource]  # none of the best supported ones will
    jobs: tuple[Job, ...]
    attendances: Mapping[Resource, Attendance]  # of each collective

    def process_of(self, actor: Actor) -> IndexedProcess:
        return self.processes[actor.ref.process]

    def rank_of(self, actor: Actor) -> Rank | None:
        """The rank that it belongs to, also as a worker that the rank has started."""
        process: IndexedProcess | None = self.process_of(actor)
        for _ in range(_MOST_GENERATIONS):
            if process is None or process in self._ranks:
                break
            process = process.parent
        return self._ranks.get(process)

    @cached_property
    def _ranks(self) -> dict[IndexedProcess | None, Rank]:
        return {rank.process: rank for job in self.jobs for rank in job.ranks}

    def is_stuck(self, actor: Actor) -> bool:
        return not actor.can_go_on and self.waits[actor] in self.stuck

    def releasers(self, resource: Resource) -> list[Actor]:
        """The actors among its best supported candidates."""
        return [clue.actor for clue in self.best[resource] if clue.actor]

    def supported(self, resource: Resource) -> list[Clue]:
        """The candidates that at least a guess speaks for."""
        return [clue for clue in self.candidates[resource] if clue.strength > Strength.UNLIKELY]

    def holds_up_program(self, resource: Resource) -> bool:
        """Whether the main thread or task of some process waits for it, or for one who does."""
        return resource in self._needed_by_leaders

    def queued_behind(self, resources: Iterable[Resource], claimed: set[Actor]) -> list[Actor]:
        """Returns those who wait for these, or for one who does, and adds them to `claimed`."""
        queued, pending = [], list(resources)
        while pending:
            for actor in pending.pop().waiters:
                has_no_work = actor.idle and actor.kind not in JOINS
                if actor not in claimed and not has_no_work:
                    claimed.add(actor)
                    queued.append(actor)
                    pending += self.held.get(actor, ())
        return sorted(queued, key=attrgetter("ref"))

    @cached_property
    def held(self) -> Mapping[Actor, list[Resource]]:
        """What depends on each actor, if the best supported candidates are the right ones."""
        held: dict[Actor, list[Resource]] = defaultdict(list)
        for resource in self.best:
            releasers = self.releasers(resource)
            is_lent = resource.kind == "permit" and all(c.is_fact for c in self.best[resource])
            is_needed_by_all = resource.kind == "collective" and resource.needs_all
            if resource in self.stuck or len(releasers) == 1 or is_lent or is_needed_by_all:
                for actor in releasers:
                    held[actor].append(resource)
        return dict(held)

    @cached_property
    def _needed_by_leaders(self) -> set[Resource]:
        needed: set[Resource] = set()
        # A pool's worker process is not a program in its own right.
        pending = [p.leader for p in self.processes if p.leader.stack.unwrapped or not p.parent]
        while pending:
            resource = self.waits.get(pending.pop())
            if resource and resource not in needed:
                needed.add(resource)
                clues = self.candidates[resource] if resource.needs_all else self.best[resource]
                if resource.needs_all or resource in self.stuck or len(clues) == 1:
                    pending += (clue.actor for clue in clues if clue.actor)
        return needed


def graph_of(snapshot: Snapshot, catalogue: Catalogue) -> Graph:
    processes = indexed_processes(snapshot, catalogue)
    waits: dict[Actor, Resource] = {}
    candidates, best = {}, {}
    for process in processes:
        waits.update(process.waits)
        for resource in process.resources:
            clues = clues_on(resource, process)
            candidates[resource], best[resource] = candidates_of(resource, clues)
    jobs = jobs_of(processes)
    attendances = dict(pair for job in jobs for pair in attendances_of(job))
    for resource, attendance in attendances.items():
        waits.update(dict.fromkeys(resource.waiters, resource))
        candidates[resource], best[resource] = candidates_for(resource, attendance)
    # A sure finding gives every doubt to the program. A report tells the likeliest story.
    surely_stuck = stuck_resources(candidates, waits, cache(lambda a: not a.is_surely_blocked))
    can_go_on = attrgetter("can_go_on")
    stuck = stuck_resources(best, waits, can_go_on)
    best_in_knots = narrowed(best, waits, stuck, can_go_on)
    return Graph(
        snapshot,
        catalogue,
        processes,
        waits,
        candidates,
        best_in_knots,
        surely_stuck,
        stuck,
        jobs,
        attendances,
    )
