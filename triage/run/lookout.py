"""Keeps track of how long each actor has stayed where it is, and says when to capture.

An idle thread stays where it is too, and only a capture tells it from a stuck one. That costs far
more than a glimpse, so what it shows of a place is remembered.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

from triage.analysis import Analysis
from triage.analysis.actors import Actor
from triage.capture.glimpses import ActorId, Glimpse, ProcessGlimpses
from triage.model.snapshot import LONG_WAIT
from triage.run.pace import USUAL_AFTER, Pace

_MOST_PLACES = 20_000
_KERNELS_SHARE, _PYTHONS_SHARE = 0.002, 0.004  # of a core


class Place(Enum):
    HARMLESS = auto()  # an actor stayed there, and had its reason
    DOUBTFUL = auto()  # one was mid-task there, so the next is only captured when it is overdue


@dataclass
class Stay:
    glimpse: Glimpse
    place: Hashable
    first_seen: float
    last_seen: float
    has_frames: bool = False  # its place includes Python's frames
    was_captured: bool = False  # when it was overdue

    @property
    def seconds(self) -> float:
        return self.last_seen - self.first_seen


class _Followed:
    """One process, and the stays of its actors."""

    def __init__(self, pid: int) -> None:
        self.glimpses = ProcessGlimpses(pid)
        self.by_kernel: dict[Glimpse, Stay] = {}
        self.by_python: dict[Glimpse, Stay] = {}

    def read_kernel(self) -> None:
        self.by_kernel = _continued(self.by_kernel, self.glimpses.of_threads())

    def read_python(self) -> None:
        """The kernel sees any wait of Python's at one place, so the frames are added to that."""
        with suppress(OSError):
            self.by_python = _continued(self.by_python, self.glimpses.of_python())
        frames = {glimpse.actor: stay.place for glimpse, stay in self.by_python.items()}
        for stay in (each for each in self.by_kernel.values() if not each.has_frames):
            stay.place, stay.has_frames = (stay.place, frames.get(stay.glimpse.actor)), True

    def lacks_frames(self) -> bool:
        return any(s.seconds >= LONG_WAIT and not s.has_frames for s in self.by_kernel.values())


class Lookout:
    def __init__(self, after: float) -> None:
        self._after = after
        self._processes: dict[int, _Followed] = {}
        self._places: dict[Hashable, Place] = {}
        shortest = min(1.0, after / 4)
        self._kernel = Pace(_KERNELS_SHARE, shortest)
        # Whoever asks to hear sooner than usual is willing to spend more.
        self._python = Pace(_PYTHONS_SHARE * max(1, USUAL_AFTER / after), shortest)

    @property
    def next_look(self) -> float:
        return min(self._kernel.due, self._python.due)

    def look(self, pids: Callable[[], Sequence[int]]) -> None:
        if self._kernel.is_due:
            with self._kernel.checking(longest=self._after / 8):
                self._follow(pids())
                for process in self._processes.values():
                    process.read_kernel()
            for process in filter(_Followed.lacks_frames, self._processes.values()):
                process.read_python()
        if self._python.is_due:
            with self._python.checking():
                for process in self._processes.values():
                    process.read_python()

    def has_overdue(self) -> bool:
        """Whether an actor has stayed for the whole time, at a place not known to be harmless."""
        overdue = (s for s in self._stays() if s.seconds >= self._after and not s.was_captured)
        return any(self._places.get(_key(stay)) is not Place.HARMLESS for stay in overdue)

    def has_news(self) -> bool:
        """Whether one has stayed for a while at a new place. It may be in a deadlock already."""
        lasting = (s for s in self._stays() if s.seconds >= LONG_WAIT and s.glimpse.is_exact)
        return any(_key(stay) not in self._places for stay in lasting)

    def overdue_among(self, actors: Iterable[Actor]) -> Iterator[Actor]:
        """A busy thread is often caught at one wait, so that only counts if the wait polls."""
        stayed = {stay.glimpse.actor for stay in self._stays() if stay.seconds >= self._after}
        for actor in actors:
            has_stayed = id_of(actor) in stayed and (actor.thread.task or _polls(actor))
            if has_stayed or actor.seconds_in_wait >= self._after:
                yield actor

    def learn_from(self, analysis: Analysis) -> None:
        harmful = (outcome for outcome in analysis.outcomes if not outcome.is_harmless)
        suspects = {id_of(a) for outcome in harmful for a in outcome.everyone if not a.idle}
        actors = {id_of(a): a for process in analysis.graph.processes for a in process.actors}
        if len(self._places) > _MOST_PLACES:
            self._places.clear()
        for stay in self._stays():
            actor, is_overdue = actors.get(stay.glimpse.actor), stay.seconds >= self._after
            stay.was_captured |= is_overdue
            if stay.glimpse.actor in suspects:
                self._places[_key(stay)] = Place.DOUBTFUL
            elif actor and _is_still_there(actor, stay) and (actor.idle or is_overdue):
                self._places[_key(stay)] = Place.HARMLESS
            elif stay.seconds >= LONG_WAIT:
                self._places.setdefault(_key(stay), Place.DOUBTFUL)

    def _follow(self, pids: Sequence[int]) -> None:
        for pid in self._processes.keys() - set(pids):
            self._processes.pop(pid).glimpses.close()
        for pid in (each for each in pids if each not in self._processes):
            with suppress(OSError):  # a capture says which processes cannot be read
                self._processes[pid] = _Followed(pid)

    def _stays(self) -> Iterator[Stay]:
        for process in self._processes.values():
            yield from process.by_kernel.values()
            yield from process.by_python.values()


def id_of(actor: Actor) -> ActorId:
    return actor.thread.task.key if actor.thread.task else actor.thread.tid or 0


def _continued(
    before: dict[Glimpse, Stay], seen: Iterable[tuple[Glimpse, Hashable]]
) -> dict[Glimpse, Stay]:
    now, stays = time.monotonic(), {}
    for glimpse, place in seen:
        stays[glimpse] = stay = before.get(glimpse) or Stay(glimpse, place, now, now)
        stay.last_seen = now
    return stays


def _key(stay: Stay) -> Hashable:
    """That a place is harmless to come back to says nothing of a thread that never leaves it."""
    return stay.place, stay.glimpse.is_exact


def _is_still_there(actor: Actor, stay: Stay) -> bool:
    """One that has moved on since its glimpse says nothing of that place."""
    if actor.thread.task or actor.thread.request or not stay.glimpse.is_exact:
        return stay.seconds >= LONG_WAIT
    return (actor.since or 0) >= time.monotonic() - stay.first_seen - LONG_WAIT and actor.is_held_up


def _polls(actor: Actor) -> bool:
    reading = actor.thread.reading
    return actor.wakes_to_retry or actor.kind == "gil" or bool(reading and reading.restless)
