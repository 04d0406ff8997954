"""The wait-for graph: threads wait for resources, and resources are held by threads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from triage.analysis.shape import LOCKS, Kind, Shape
from triage.catalogue import Catalogue, Role
from triage.model import (
    Basis,
    Confidence,
    Frame,
    Process,
    RepeatedFrames,
    Snapshot,
    Thread,
    ThreadRef,
    WaitKind,
    weakest,
)
from triage.names import short_function, thread_label

if TYPE_CHECKING:
    from triage.analysis.ranks import Job

_ENDS_BY_ITSELF = frozenset({"running", "sleep", "io", "unknown", "spin", "device"})
_ON_OTHER_PROCESS = frozenset({"child", "worker", "pipe-read", "pipe-write", "collective"})
_NEEDS_NO_THREAD = _ENDS_BY_ITSELF | _ON_OTHER_PROCESS


class Actor(Struct, eq=False):
    """A thread in the graph."""

    ref: ThreadRef
    thread: Thread
    frames: Sequence[Frame]  # may lack the thread's own pointer arguments; see `arguments`
    shape: Shape
    kind: Kind
    timed: bool
    moving: bool = False  # seen to make progress, or free to be woken from outside
    kin: "list[Actor]" = []
    wants: "Wanted | None" = None
    holds: "tuple[Hold, ...]" = ()

    @property
    def active(self) -> bool:
        """It can go on without help from another thread of its process."""
        return self.moving or self.timed or self.kind in _NEEDS_NO_THREAD

    @property
    def blocked_on_lock(self) -> bool:
        return self.kind in LOCKS and not self.active

    def arguments(self, index: int) -> str:
        frames = self.thread.frames
        if isinstance(frames, RepeatedFrames):
            return frames.arguments(index) or ""
        return frames[index].arguments or ""

    def name_at(self, index: int | None) -> str:
        return "an unknown function" if index is None else short_function(self.frames[index])

    @property
    def site(self) -> str:
        """The program's function that made the blocking call."""
        return self.name_at(self.shape.place)

    def has(self, *roles: Role) -> bool:
        return not self.shape.roles.isdisjoint(roles)

    def hold_on(self, *kinds: WaitKind) -> "Hold | None":
        return next((hold for hold in self.holds if hold.wanted.kind in kinds), None)


@dataclass(slots=True, eq=False)
class Hold:
    """A thread holds a resource, or is among those that could release it."""

    wanted: "Wanted"
    actor: Actor
    confidence: Confidence
    reason: str
    frame: int | None = None  # where it took the resource

    @property
    def basis(self) -> Basis:
        return "read" if self.confidence == "proven" else "inferred"


@dataclass(slots=True, eq=False)
class Wanted:
    """A resource that threads wait for."""

    kind: WaitKind
    name: str
    address: int | None = None
    symbol: str | None = None
    library_lock: str | None = None
    waiters: list[Actor] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    fate: Literal["exited", "parent", "never"] | None = None  # why nobody will ever release it
    owner_tid: int | None = None
    read: bool = False  # the wait itself was read, not told from function names

    def held_by(
        self, actor: Actor, confidence: Confidence, reason: str, frame: int | None = None
    ) -> None:
        hold = Hold(self, actor, confidence, reason, frame)
        self.holds.append(hold)
        actor.holds += (hold,)


@dataclass(eq=False)
class Knot:
    """Threads that are stuck on each other, or on something that nobody can release."""

    graph: "WaitGraph"
    actors: list[Actor]  # each waits for the next
    resources: list[Wanted]
    queued: list[Actor]
    timed: bool = False  # a timeout will undo it

    @property
    def holds(self) -> list[Hold]:
        inside = set(self.actors)
        return [hold for wanted in self.resources for hold in wanted.holds if hold.actor in inside]

    @property
    def confidence(self) -> Confidence:
        levels: list[Confidence] = [hold.confidence for hold in self.holds]
        levels += ["proven" if wanted.read else "likely" for wanted in self.resources]
        for actor in self.actors:
            reading = actor.thread.reading
            if reading.restless if reading else actor.shape.wait.doubtful and not self.self_held:
                levels.append("possible")
        return weakest(*levels)

    @property
    def self_held(self) -> Hold | None:
        """The hold of a lone thread that waits for itself."""
        return next(iter(self.holds), None) if len(self.actors) == 1 else None

    @property
    def kinds(self) -> set[WaitKind]:
        return {wanted.kind for wanted in self.resources}

    @property
    def process(self) -> Process:
        return self.graph.process_of(self.actors[0])

    def waiter_of(self, *kinds: Kind) -> Actor | None:
        return next((actor for actor in self.actors if actor.kind in kinds), None)

    def holder_of(self, actor: Actor) -> Hold:
        """The hold, inside the knot, that keeps this thread waiting."""
        inside = set(self.actors)
        return next(hold for hold in wanted_by(actor).holds if hold.actor in inside)


@dataclass(eq=False)
class WaitGraph:
    snapshot: Snapshot
    catalogue: Catalogue
    actors: list[list[Actor]]  # by process
    resources: list[Wanted] = field(default_factory=list)
    knots: list[Knot] = field(default_factory=list)
    stuck: set[Actor] = field(default_factory=set)
    job: "Job | None" = None  # see ranks.job_of

    @cached_property
    def kinds(self) -> list[list[Actor]]:
        """By process, one thread of each kin."""
        return [[actor for actor in actors if actor.kin[0] is actor] for actors in self.actors]

    def one_of_each(self) -> Iterator[Actor]:
        """One thread of each kin, from every process."""
        return (actor for actors in self.kinds for actor in actors)

    @cached_property
    def with_wakers(self) -> set[int]:
        """The processes in which some thread can go on and could wake another."""
        return {
            index
            for index, actors in enumerate(self.kinds)
            if any(actor.active and not actor.shape.helper for actor in actors)
        }

    @cached_property
    def with_python(self) -> set[int]:
        return {a.ref.process for a in self.one_of_each() if a.shape.interpreted}

    def process_of(self, actor: Actor) -> Process:
        return self.snapshot.processes[actor.ref.process]

    def label(self, actor: Actor) -> str:
        return thread_label(self.snapshot.processes, actor.ref)

    def messages(self, role: Role) -> list[str]:
        texts = [text for text, its_role in self.catalogue.messages.items() if its_role == role]
        return [line for line in self.snapshot.messages if any(text in line for text in texts)]

    def is_main(self, actor: Actor) -> bool:
        pid, tid = self.process_of(actor).pid, actor.thread.tid
        if pid is not None and tid is not None and "macos" not in self.process_of(actor).tools:
            return pid == tid
        return actor.has("main-root") or actor.thread.name == "MainThread"


def wanted_by(actor: Actor) -> Wanted:
    assert actor.wants is not None
    return actor.wants
