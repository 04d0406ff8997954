"""The actors of one process, indexed for the sources of clues."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from triage.analysis.actors import Actor, Motion
from triage.analysis.waits import Resource
from triage.catalogue import Catalogue
from triage.model.kinds import SOCKETS
from triage.model.snapshot import Frame, ObjectUse, Process
from triage.parse.frames.values import arguments

MOST_RIVALS = 12  # of one sort, so that the work grows with the threads and not with their square
_A_CROWD = 1000
# offsetof(struct pthread, tid) on x86-64. gdb may print that field's address as the thread joined.
_TID_FIELD = 0x2D0
_BRINGS_WORK = (
    "running",
    "io",
    "receive",
    "send",
    "disk",
    "pipe-read",
    "child",
    "unknown",
    *SOCKETS,
)

Place = tuple[Actor, int]


@dataclass(frozen=True, eq=False)
class ProcessIndex:
    process: Process
    actors: Sequence[Actor]
    waits: Mapping[Actor, Resource]
    catalogue: Catalogue
    by_pid: (
        "Mapping[tuple[str | None, int | None], ProcessIndex]"  # every process, by its host and pid
    )
    children: "Sequence[ProcessIndex]"

    @property
    def parent(self) -> "ProcessIndex | None":
        process = self.process
        return self.by_pid.get((process.host, process.parent)) if process.parent else None

    @cached_property
    def resources(self) -> tuple[Resource, ...]:
        return tuple(dict.fromkeys(self.waits.values()))

    @cached_property
    def alike(self) -> dict[object, list[Actor]]:
        """The actors that have the same stack and wait."""
        alike: dict[object, list[Actor]] = defaultdict(list)
        for actor in self.actors:
            alike[self._likeness(actor)].append(actor)
        return alike

    @cached_property
    def distinct(self) -> list[Actor]:
        """One of each of those, without idle helpers. Those that can go on come first."""
        firsts = (actors[0] for actors in self.alike.values())
        matter = (a for a in firsts if a.can_go_on or not (a.idle and a.stack.is_helper))
        return sorted(matter, key=lambda actor: not actor.can_go_on)

    @property
    def has_mover(self) -> bool:
        return any(actor.can_go_on for actor in self.distinct[:1])

    @cached_property
    def rivals(self) -> list[Actor]:
        """`distinct`, cut to a few of each sort."""
        sorts: dict[object, list[Actor]] = defaultdict(list)
        for actor in sorted(self.distinct, key=self.lookalikes_of):
            sorts[actor.can_go_on, actor.idle or actor.sleeps].append(actor)
        most = MOST_RIVALS if len(self.distinct) < _A_CROWD else 2
        return [actor for sort in sorts.values() for actor in sort[:most]]

    @cached_property
    def main(self) -> Actor:
        return next((actor for actor in self.actors if actor.main), self.actors[0])

    @cached_property
    def leader(self) -> Actor:
        """What the program's end waits for: its main thread, or that thread's main task."""
        tasks = ((actor, actor.thread.task) for actor in self.actors if actor.thread.task)
        mains = (a for a, task in tasks if task.is_main and task.loop == self.main.thread.tid)
        return next(mains, self.main)

    @cached_property
    def object_uses(self) -> dict[str, list[tuple[Actor, ObjectUse]]]:
        """By the key of the Python object."""
        found: dict[str, list[tuple[Actor, ObjectUse]]] = defaultdict(list)
        for actor in self.actors:
            for use in actor.thread.uses:
                found[use.key].append((actor, use))
        return dict(found)

    @cached_property
    def unlisted_tasks(self) -> int:
        return sum(actor.thread.task.unlisted for actor in self.actors if actor.thread.task)

    @cached_property
    def is_closed(self) -> bool:
        """No input comes into the process, and nothing moves in it but timers."""
        flows = any(actor.motion is Motion.MOVED and not actor.sleeps for actor in self.distinct)
        has_input = any(actor.kind in _BRINGS_WORK for actor in self.distinct)
        return self.process.complete and not (flows or has_input)

    @cached_property
    def lock_users(self) -> list[Actor]:
        """Those whose frames are known to use locks; in a large dump, only the first."""
        return [actor for actor in self.actors if actor.thread.locks][:_A_CROWD]

    @cached_property
    def by_tid(self) -> dict[int | None, Actor]:
        return {actor.thread.tid: actor for actor in self.actors}

    @cached_property
    def by_pthread(self) -> dict[int | None, Actor]:
        """Only those that a join names, and under None one whose pthread_t is not known."""
        named = {None, *(each for join in self.resources for each in _pthreads_named(join))}
        return {
            actor.thread.pthread: actor for actor in self.actors if actor.thread.pthread in named
        }

    def like(self, actor: Actor) -> list[Actor]:
        return self.alike[self._likeness(actor)]

    def lookalikes_of(self, actor: Actor) -> int:
        """How many other threads have its stack and its wait."""
        return len(self.like(actor)) - 1

    def _likeness(self, actor: Actor) -> object:
        return actor.stack, self.waits.get(actor), actor.can_go_on, actor.thread.followed

    def others(self, resource: Resource, index: str, key: object) -> list[Place]:
        """The actors, not among its waiters, with that `function`, `class`, `start` or `lock`."""
        places = self.places(index, key)
        return [place for place in places if self.waits.get(place[0]) is not resource]

    def places(self, index: str, key: object) -> list[Place]:
        return self._places.get((index, key), [])[:MOST_RIVALS] if key else []

    def peers_of(self, resource: Resource) -> "list[ProcessIndex | None]":
        """The processes that its reading names; None for one that was not captured."""
        reading = resource.first.thread.reading
        return self._on_host(reading.peers if reading else ())

    def sharers_of(self, resource: Resource) -> "list[ProcessIndex | None]":
        """The other processes that have its Python object; None for one that was not captured."""
        return self._on_host(resource.awaited.sharers if resource.awaited else ())

    def _on_host(self, pids: Sequence[int]) -> "list[ProcessIndex | None]":
        return [self.by_pid.get((self.process.host, pid)) for pid in pids]

    def thread_of(self, tid: int | None, resource: Resource) -> Actor | None:
        """In this process, or in another that shares the resource."""
        scenes = filter(None, (self, *self.peers_of(resource)))
        return next(filter(None, (scene.by_tid.get(tid or 0) for scene in scenes)), None)

    def joined_by(self, resource: Resource) -> Actor | None:
        """The thread that a join names."""
        pthreads = _pthreads_named(resource)
        by_pthread = next(filter(None, (self.by_pthread.get(each) for each in pthreads)), None)
        return by_pthread or (self.by_tid.get(resource.tid) if resource.tid else None)

    @cached_property
    def _places(self) -> dict[tuple[str, object], list[Place]]:
        places: dict[tuple[str, object], list[Place]] = defaultdict(list)
        waiters = {actor.stack: actor for actor in self.waits}.values()
        sites = [actor.frames[index] for actor in waiters for index in actor.stack.sites]
        waited_in, names = set(map(identity, sites)), {frame.function for frame in sites}
        for actor in self.distinct:
            stack, frames = actor.stack, actor.frames
            own = () if stack.in_idle_pool else stack.own
            found = {("start", stack.start): stack.own[-1] if stack.own else 0}
            found |= {("lock", lock): index for lock, index in stack.held_locks.items()}
            for index in [index for index in own if frames[index].function in names]:
                function = identity(frames[index])
                # Unrelated lambdas share their launcher's name.
                if function in waited_in and not stack.is_a(index, "glue"):
                    found["function", function] = index
            for index in own if stack.python else ():
                found |= {("with", (frames[index].file, it)): index for it in frames[index].within}
            classes = {""}
            for index in reversed(own):  # of the frames in one class, the outermost stands for it
                if (scope := stack.scopes[index]) not in classes and class_at(actor, index):
                    found["class", scope] = index
                    classes.add(scope)
            for key, index in found.items():
                places[key].append((actor, index))
        return places


def _pthreads_named(resource: Resource) -> tuple[int, ...]:
    return (resource.pthread, resource.pthread - _TID_FIELD) if resource.pthread else ()


def identity(frame: Frame) -> object:
    """Equal for frames of one function, even a stripped one if the capture found its start."""
    if frame.function == "operator()":  # any lambda, where gdb leaves out its scope
        return None
    return (frame.function, frame.file) if frame.python else frame.function or frame.entry


def class_at(actor: Actor, index: int) -> str | None:
    """A namespace, a module or a crate is no class: it has no `this`, and no capital letter."""
    stack = actor.stack
    if not (scope := stack.scopes[index]) or "glue" in stack.meanings[index].roles:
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
