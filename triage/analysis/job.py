"""Compares the ranks of a distributed job, whose collectives each need all of them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.processes import IndexedProcess

Status = Literal["collective", "stuck", "blocked", "unclear", "working"]
_MOST_RANKS = 1 << 20


@dataclass(frozen=True)
class Cohort:
    """Ranks that are at the same place."""

    status: Status
    collective: str | None
    leaders: tuple[Actor, ...]  # the thread that speaks for each rank


@dataclass(frozen=True)
class Job:
    cohorts: tuple[Cohort, ...]  # the largest first
    missing: tuple[int, ...]

    def having(self, *statuses: Status) -> list[Cohort]:
        return [cohort for cohort in self.cohorts if cohort.status in statuses]

    def by_collective(self) -> list[tuple[str | None, list[Actor]]]:
        """The ranks that wait in each collective, the most first."""
        leaders: dict[str | None, list[Actor]] = defaultdict(list)
        for cohort in self.having("collective"):
            leaders[cohort.collective] += cohort.leaders
        return sorted(leaders.items(), key=lambda pair: -len(pair[1]))


def job_of(graph: Graph) -> Job:
    processes = _ranks(graph) if len(graph.processes) > 1 else []
    alike: dict[tuple[Status, str | None, object], list[Actor]] = defaultdict(list)
    for process in processes:
        leader, status, collective = _state(graph, process)
        own = tuple((leader.frames[i].function, leader.frames[i].line) for i in leader.stack.own)
        alike[status, collective, own].append(leader)
    cohorts = (Cohort(key[0], key[1], tuple(leaders)) for key, leaders in alike.items())
    seen = {process.facts.rank for process in processes if process.facts.rank is not None}
    sizes = [
        *(process.facts.world_size or 0 for process in processes),
        *(rank + 1 for rank in seen),
    ]
    missing = sorted(set(range(min(max(sizes), _MOST_RANKS))) - seen) if seen else []
    return Job(tuple(sorted(cohorts, key=lambda cohort: -len(cohort.leaders))), tuple(missing))


def _ranks(graph: Graph) -> list[IndexedProcess]:
    stacks = {process: {actor.stack for actor in process.actors} for process in graph.processes}
    marked = {s for s, its in stacks.items() if any(e.has("rank") or e.collective for e in its)}
    by_rank: dict[int, list[IndexedProcess]] = defaultdict(list)
    for process in graph.processes:
        if process.facts.rank is not None:
            by_rank[process.facts.rank].append(process)
    if not by_rank:
        return [s for s in graph.processes if s in marked or (marked and s.facts.origin == "dump")]

    # A rank's wrapper scripts and workers inherit its number.
    def fit(process: IndexedProcess) -> tuple[bool, bool]:
        wrapper = all(actor.kind == "child" for actor in process.actors)
        return process in marked and not process.facts.forked, not wrapper

    return [max(processes, key=fit) for processes in by_rank.values()]


def _state(graph: Graph, process: IndexedProcess) -> tuple[Actor, Status, str | None]:
    if leader := next((actor for actor in process.actors if actor.kind == "collective"), None):
        carrying = [leader, *(actor for actor in process.actors if actor.stack.collective)]
        name = next((a.stack.collective for a in carrying if a.stack.collective), "a collective")
        busy = any(a.motion is Motion.MOVED or a.kind == "running" for a in carrying)
        return leader, "working" if busy else "collective", name
    leader, wait = process.main, graph.waits.get(process.main)
    if wait in graph.surely_stuck and not leader.can_go_on:
        return leader, "stuck", None
    if wait and leader.kind == "worker":
        workers = graph.releasers(wait)
        if workers and all(map(graph.is_stuck, workers)):
            return leader, "stuck", None
        return leader, "working" if leader.thread.reading else "unclear", None
    if leader.kind in ("unknown", "device"):
        return leader, "unclear", None
    at_work = any(actor.can_go_on and not actor.idle for actor in process.relevant)
    if leader.can_go_on or at_work or (wait and wait.kind == "child"):
        return leader, "working", None
    alone = process.facts.complete and all(
        a.stack.is_helper or not a.can_go_on for a in process.relevant
    )
    return leader, "blocked" if alone and not leader.stack.call.passing else "unclear", None
