"""Snapshot -> the wait-for graph, with who is stuck in it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from triage.analysis.actors import Actor, Stacks, actors_of
from triage.analysis.candidates import candidates_of
from triage.analysis.clues import clues_on
from triage.analysis.process_index import ProcessIndex
from triage.analysis.progress import Releasers, narrowed, stuck_resources
from triage.analysis.waits import Resource, waits_of
from triage.catalogue import Catalogue
from triage.model.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Graph:
    snapshot: Snapshot
    catalogue: Catalogue
    scenes: tuple[ProcessIndex, ...]  # by process
    waits: Mapping[Actor, Resource]
    credible: Releasers
    best: Releasers
    surely_stuck: set[Resource]  # whichever credible candidate is the releaser
    stuck: set[Resource]  # if it is one of the best supported

    def scene_of(self, actor: Actor) -> ProcessIndex:
        return self.scenes[actor.ref.process]

    def is_stuck(self, actor: Actor) -> bool:
        return not actor.can_go_on and self.waits[actor] in self.stuck

    def releasers(self, resource: Resource) -> list[Actor]:
        return [clue.actor for clue in self.best[resource] if clue.actor]

    def holds_up_program(self, resources: Iterable[Resource]) -> bool:
        """Whether the main thread or task of some process waits for these, or for one who does."""
        pending, seen = list(resources), set[Actor]()
        while pending:
            for actor in (each for each in pending.pop().waiters if each not in seen):
                if actor is self.scene_of(actor).leader and not actor.can_go_on:
                    return True
                seen.add(actor)
                pending += self._needing.get(actor, ())
        return False

    @cached_property
    def _needing(self) -> Mapping[Actor, list[Resource]]:
        """As `held`, but with every task that a wait for several needs."""
        needing = defaultdict(list, {actor: list(each) for actor, each in self.held.items()})
        for resource in (each for each in self.credible if each.needs_all):
            for clue in (each for each in self.credible[resource] if each.actor):
                needing[clue.actor or resource.first].append(resource)
        return needing

    def queued_behind(self, resources: Iterable[Resource], claimed: set[Actor]) -> list[Actor]:
        """Those who wait for these, or for one who does. They are added to `claimed`."""
        queued, pending = [], list(resources)
        while pending:
            for actor in pending.pop().waiters:
                has_no_work = actor.idle and actor.kind not in ("join", "child", "task")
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
            for actor in releasers if resource in self.stuck or len(releasers) == 1 else ():
                held[actor].append(resource)
        return dict(held)


def graph_of(snapshot: Snapshot, catalogue: Catalogue) -> Graph:
    stacks = Stacks(catalogue)
    by_pid: dict[tuple[str | None, int | None], ProcessIndex] = {}
    by_parent: dict[tuple[str | None, int | None], list[ProcessIndex]] = defaultdict(list)
    scenes = []
    for index, process in enumerate(snapshot.processes):
        actors, children = actors_of(process, index, stacks), by_parent[process.host, process.pid]
        scene = ProcessIndex(
            process, actors, waits_of(actors, catalogue), catalogue, by_pid, children
        )
        scenes.append(scene)
        by_pid[process.host, process.pid] = scene
        if process.parent is not None:
            by_parent[process.host, process.parent].append(scene)
    waits: dict[Actor, Resource] = {}
    credible, best = {}, {}
    for scene in scenes:
        waits.update(scene.waits)
        for resource in scene.resources:
            credible[resource], best[resource] = candidates_of(resource, clues_on(resource, scene))
    surely, stuck = (stuck_resources(e, waits, attrgetter("can_go_on")) for e in (credible, best))
    told = narrowed(best, waits, stuck)
    return Graph(snapshot, catalogue, tuple(scenes), waits, credible, told, surely, stuck)
