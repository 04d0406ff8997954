"""Compares the ranks of a distributed job, whose collectives each need all of them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from triage.analysis.actors import Actor, Motion
from triage.analysis.graph import Graph
from triage.analysis.process_index import ProcessIndex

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
    scenes = _ranks(graph) if len(graph.scenes) > 1 else []
    alike: dict[tuple[Status, str | None, object], list[Actor]] = defaultdict(list)
    for scene in scenes:
        leader, status, collective = _state(graph, scene)
        own = tuple((leader.frames[i].function, leader.frames[i].line) for i in leader.stack.own)
        alike[status, collective, own].append(leader)
    cohorts = (Cohort(key[0], key[1], tuple(leaders)) for key, leaders in alike.items())
    seen = {scene.process.rank for scene in scenes if scene.process.rank is not None}
    sizes = [*(scene.process.world_size or 0 for scene in scenes), *(rank + 1 for rank in seen)]
    missing = sorted(set(range(min(max(sizes), _MOST_RANKS))) - seen) if seen else []
    return Job(tuple(sorted(cohorts, key=lambda cohort: -len(cohort.leaders))), tuple(missing))


def _ranks(graph: Graph) -> list[ProcessIndex]:
    stacks = {scene: {actor.stack for actor in scene.actors} for scene in graph.scenes}
    marked = {s for s, its in stacks.items() if any(e.has("rank") or e.collective for e in its)}
    by_rank: dict[int, list[ProcessIndex]] = defaultdict(list)
    for scene in graph.scenes:
        if scene.process.rank is not None:
            by_rank[scene.process.rank].append(scene)
    if not by_rank:
        return [s for s in graph.scenes if s in marked or (marked and s.process.origin == "dump")]

    # A rank's wrapper scripts and workers inherit its number.
    def fit(scene: ProcessIndex) -> tuple[bool, bool]:
        wrapper = all(actor.kind == "child" for actor in scene.actors)
        return scene in marked and not scene.process.forked, not wrapper

    return [max(scenes, key=fit) for scenes in by_rank.values()]


def _state(graph: Graph, scene: ProcessIndex) -> tuple[Actor, Status, str | None]:
    if leader := next((actor for actor in scene.actors if actor.kind == "collective"), None):
        carrying = [leader, *(actor for actor in scene.actors if actor.stack.collective)]
        name = next((a.stack.collective for a in carrying if a.stack.collective), "a collective")
        busy = any(a.motion is Motion.MOVED or a.kind == "running" for a in carrying)
        return leader, "working" if busy else "collective", name
    leader, wait = scene.main, graph.waits.get(scene.main)
    if wait in graph.surely_stuck and not leader.can_go_on:
        return leader, "stuck", None
    if wait and leader.kind == "worker":
        workers = graph.releasers(wait)
        if workers and all(map(graph.is_stuck, workers)):
            return leader, "stuck", None
        return leader, "working" if leader.thread.reading else "unclear", None
    if leader.kind in ("unknown", "device"):
        return leader, "unclear", None
    at_work = any(actor.can_go_on and not actor.idle for actor in scene.distinct)
    if leader.can_go_on or at_work or (wait and wait.kind == "child"):
        return leader, "working", None
    alone = scene.process.complete and all(
        a.stack.is_helper or not a.can_go_on for a in scene.distinct
    )
    return leader, "blocked" if alone and not leader.stack.call.passing else "unclear", None
