"""The actors of each process, indexed for the sources of clues."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor, Stacks, actors_of
from triage.analysis.waits import Resource, waits_of
from triage.catalogue import Catalogue
from triage.model.kinds import BRINGS_WORK
from triage.model.snapshot import Frame, ObjectUse, Process, Snapshot
from triage.parse.frames.values import arguments

MOST_WEIGHED = 12  # of one sort, so that the work grows with the threads and not with their square
_A_CROWD = 1000
# offsetof(struct pthread, tid) on x86-64. gdb may print that field's address as the thread joined.
_TID_FIELD = 0x2D0

ProcessId = tuple[str | None, int | None]  # its host and its pid
Place = tuple[Actor, int]  # with the index of one of its frames
Landmark = Literal["function", "class", "start", "lock", "with"]


@dataclass(frozen=True, eq=False)
class IndexedProcess:
    facts: Process
    actors: Sequence[Actor]
    waits: Mapping[Actor, Resource]
    catalogue: Catalogue
    everyone: "Mapping[ProcessId, IndexedProcess]"
    children: "Sequence[IndexedProcess]"

    @property
    def parent(self) -> "IndexedProcess | None":
        return self.on_host([self.facts.parent])[0] if self.facts.parent else None

    @cached_property
    def resources(self) -> tuple[Resource, ...]:
        return tuple(dict.fromkeys(self.waits.values()))

    @cached_property
    def distinct(self) -> list[Actor]:
        """One actor for each stack and wait. Those that can go on come first."""
        firsts = (actors[0] for actors in self._alike.values())
        return sorted(firsts, key=lambda actor: not actor.can_go_on)

    @cached_property
    def relevant(self) -> list[Actor]:
        """The distinct actors, without a runtime's own threads that wait for work."""
        return [a for a in self.distinct if a.can_go_on or not (a.idle and a.stack.is_helper)]

    @cached_property
    def weighed(self) -> list[Actor]:
        """The relevant actors, cut to a few of each sort: those that clues are sought on."""
        by_sort: dict[object, list[Actor]] = defaultdict(list)
        for actor in sorted(self.relevant, key=lambda each: len(self.alike(each))):
            by_sort[actor.can_go_on, actor.idle or actor.sleeps].append(actor)
        most = MOST_WEIGHED if len(self.relevant) < _A_CROWD else 2
        return [actor for actors in by_sort.values() for actor in actors[:most]]

    @cached_property
    def main(self) -> Actor:
        return next((actor for actor in self.actors if actor.main), self.actors[0])

    @cached_property
    def leader(self) -> Actor:
        """What the program's end waits for: its main thread, or that thread's main task."""
        for actor in self.actors:
            task = actor.thread.task
            if task and task.is_main and task.loop == self.main.thread.tid:
                return actor
        return self.main

    @cached_property
    def is_active(self) -> bool:
        """Whether input can come into the process, or something other than a timer moves in it."""
        moves = any(actor.motion is Motion.MOVED and not actor.sleeps for actor in self.relevant)
        has_input = any(actor.kind in BRINGS_WORK for actor in self.relevant)
        return moves or has_input or not self.facts.complete

    @cached_property
    def is_reach_known(self) -> bool:
        return all(actor.reach_known for actor in self.relevant)

    @cached_property
    def object_uses(self) -> dict[str, list[tuple[Actor, ObjectUse]]]:
        """Maps the key of each Python object to the actors that use it."""
        found: dict[str, list[tuple[Actor, ObjectUse]]] = defaultdict(list)
        for actor in self.actors:
            for use in actor.thread.uses:
                found[use.key].append((actor, use))
        return dict(found)

    @cached_property
    def by_request(self) -> dict[str | None, list[Actor]]:
        """Maps a request's key, and also its connection, to the actors that work on it."""
        found: dict[str | None, list[Actor]] = defaultdict(list)
        for actor in self.actors:
            request = actor.thread.request
            for key in filter(None, (request.key, request.connection) if request else ()):
                found[key].append(actor)
        return dict(found)

    @cached_property
    def unlisted_tasks(self) -> int:
        return sum(actor.thread.task.unlisted for actor in self.actors if actor.thread.task)

    @cached_property
    def lock_users(self) -> list[Actor]:
        """The actors whose frames are known to use locks; in a large dump, only the first."""
        return [actor for actor in self.actors if actor.thread.locks][:_A_CROWD]

    @cached_property
    def by_tid(self) -> dict[int | None, Actor]:
        return {actor.thread.tid: actor for actor in self.actors}

    @cached_property
    def by_pthread(self) -> dict[int | None, Actor]:
        """Has those that a join names, and under None one whose pthread_t is not known."""
        named = {None, *(each for join in self.resources for each in _pthreads_named(join))}
        return {
            actor.thread.pthread: actor for actor in self.actors if actor.thread.pthread in named
        }

    def alike(self, actor: Actor) -> list[Actor]:
        """The actors with its stack and its wait, itself included."""
        return self._alike[self._likeness(actor)]

    def tasks_of(self, thread: Actor) -> list[Actor]:
        """The suspended tasks of the loop that this thread runs."""
        return [a for a in self.actors if a.thread.task and a.thread.task.loop == thread.thread.tid]

    def is_one_of_several(self, actor: Actor) -> bool:
        return len(self.alike(actor)) > 1

    def found_at(self, landmark: Landmark, key: object) -> list[Place]:
        """The actors that are in that function or class, began there, or have that lock."""
        return self._places.get((landmark, key), [])[:MOST_WEIGHED] if key else []

    def others_at(self, landmark: Landmark, key: object, resource: Resource) -> list[Place]:
        """Does what `found_at` does, but leaves out the resource's own waiters."""
        places = self.found_at(landmark, key)
        return [place for place in places if self.waits.get(place[0]) is not resource]

    def peers_of(self, resource: Resource) -> "list[IndexedProcess | None]":
        """The processes that the kernel names for it; None for one that was not captured."""
        reading = resource.first.thread.reading
        return self.on_host(reading.peers if reading else ())

    def sharers_of(self, resource: Resource) -> "list[IndexedProcess | None]":
        """The other processes that have its Python object; None for one that was not captured."""
        return self.on_host(resource.awaited.sharers if resource.awaited else ())

    def thread_of(self, tid: int | None, resource: Resource) -> Actor | None:
        """Looks in this process, and in those that share the resource."""
        for process in filter(None, (self, *self.peers_of(resource))):
            if actor := process.by_tid.get(tid or 0):
                return actor
        return None

    def join_target(self, resource: Resource) -> Actor | None:
        for pthread in _pthreads_named(resource):
            if pthread in self.by_pthread:
                return self.by_pthread[pthread]
        return self.by_tid.get(resource.tid) if resource.tid else None

    def on_host(self, pids: Sequence[int]) -> "list[IndexedProcess | None]":
        return [self.everyone.get((self.facts.host, pid)) for pid in pids]

    def _likeness(self, actor: Actor) -> object:
        wait = self.waits.get(actor)
        thread = actor.thread
        # Of requests at one line, some may have just come while others have long been there.
        request = thread.request and (thread.request.is_new, actor.is_held_up)
        return (
            actor.stack,
            wait,
            actor.kind,
            actor.motion,
            actor.mid_task,
            thread.reach_known,
            request,
        )

    @cached_property
    def _alike(self) -> dict[object, list[Actor]]:
        alike: dict[object, list[Actor]] = defaultdict(list)
        for actor in self.actors:
            alike[self._likeness(actor)].append(actor)
        return alike

    @cached_property
    def _places(self) -> dict[tuple[Landmark, object], list[Place]]:
        waiters = {actor.stack: actor for actor in self.waits}.values()
        waited_in = {actor.frames[i].function for actor in waiters for i in actor.stack.sites}
        places: dict[tuple[Landmark, object], list[Place]] = defaultdict(list)
        for actor in self.relevant:
            for landmark, index in _landmarks(actor, waited_in).items():
                places[landmark].append((actor, index))
        return places


def indexed_processes(snapshot: Snapshot, catalogue: Catalogue) -> tuple[IndexedProcess, ...]:
    stacks = Stacks(catalogue)
    everyone: dict[ProcessId, IndexedProcess] = {}
    by_parent: dict[ProcessId, list[IndexedProcess]] = defaultdict(list)
    processes = []
    for index, facts in enumerate(snapshot.processes):
        actors = actors_of(facts, index, stacks)
        waits, children = waits_of(actors, catalogue), by_parent[facts.host, facts.pid]
        process = IndexedProcess(facts, actors, waits, catalogue, everyone, children)
        processes.append(process)
        everyone[facts.host, facts.pid] = process
        if facts.parent is not None:
            by_parent[facts.host, facts.parent].append(process)
    return tuple(processes)


def _landmarks(actor: Actor, waited_in: set[str | None]) -> dict[tuple[Landmark, object], int]:
    """Maps each to the actor's frame there. Only functions in which someone waits are listed."""
    stack, frames = actor.stack, actor.frames
    found: dict[tuple[Landmark, object], int] = {("start", stack.start): max(stack.own, default=0)}
    for lock, index in stack.held_locks.items():
        found["lock", lock] = index
    classes = {""}
    for index in () if stack.in_idle_pool else reversed(stack.own):  # the outermost frame counts
        frame = frames[index]
        # Unrelated lambdas share the name of their launcher, which is glue.
        if frame.function in waited_in and not stack.is_a(index, "glue"):
            found.setdefault(("function", function_id(frame)), index)
        for expression in frame.within:
            found.setdefault(("with", (frame.file, expression)), index)
        if (scope := stack.scopes[index]) not in classes and class_at(actor, index):
            found["class", scope] = index
            classes.add(scope)
    return found


def _pthreads_named(resource: Resource) -> tuple[int, ...]:
    return (resource.pthread, resource.pthread - _TID_FIELD) if resource.pthread else ()


def function_id(frame: Frame) -> object:
    """Is equal for frames of one function, even a stripped one if the capture found its start."""
    if frame.function == "operator()":  # any lambda, where gdb leaves out its scope
        return None
    return (frame.function, frame.file) if frame.python else frame.function or frame.entry


def class_at(actor: Actor, index: int) -> str | None:
    """A namespace, a module or a crate is no class: it has no `this`, and no capital letter."""
    scope = actor.stack.scopes[index]
    if not scope or "glue" in actor.stack.meanings[index].roles:
        return None
    return scope if _is_capitalised(scope) or object_at(actor, index) is not None else None


@lru_cache(maxsize=1 << 12)
def _is_capitalised(scope: str) -> bool:
    return scope.rpartition("::")[2].lstrip("_")[:1].isupper()


def object_at(actor: Actor, index: int) -> int | None:
    """The address of the object whose method this frame runs."""
    values = arguments(actor.thread, index)
    this = values.get("this") or values.get("self")
    return this.number if this else None
