"""The threads of one process, indexed to find those with a tie to a waiter or its lock."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from triage.analysis.graph import Actor, WaitGraph, Wanted
from triage.analysis.resources import Resources
from triage.model import Frame, Process
from triage.names import base_name, scope_of

_POINTER = re.compile(r"\b(\w+)=(?:\w+@entry=)?@?0x([0-9a-f]{5,16})\b")
_MEMBER_REACH, _FIELD_REACH = 512, 64  # how far past `this`, or another pointer, a lock may lie
_MOST_TIES = 16

# How strongly a tie suggests that a thread holds the lock.
NO_TIE, SAME_LIBRARY, SAME_CLASS, SAME_LOCK = range(4)

Place = tuple[Actor, int]


class Tie(NamedTuple):
    strength: int
    actor: Actor
    frame: int | None
    reason: str


def identity(frame: Frame) -> object:
    """Equal for frames of one function, even a stripped one if the capture found its start."""
    return (frame.function, frame.file) if frame.python else frame.function or frame.entry


class Crowd:
    def __init__(self, graph: WaitGraph, process: Process, actors: list[Actor]) -> None:
        self.graph, self.process, self.actors = graph, process, actors
        self.resources = Resources(graph, process, actors)
        self.wanted = self.resources.connect()
        self.kinds = graph.kinds[actors[0].ref.process] if actors else []
        self.live = process.origin in ("live", "core") and not process.stopped
        self.whole = process.complete
        # Those that can go on, and could wake another thread.
        self.wakers = [a for a in self.kinds if a.active and not a.shape.helper]
        self._function_ties: dict[int, list[Tie]] = {}

    def may_hold(self, actor: Actor, python: bool) -> bool:
        """Whether it is inside code that could have taken a Python, or a native, lock."""
        shape = actor.shape
        if shape.idle:
            return False
        if python:
            return shape.interpreted or bool(shape.own)
        return bool(shape.native) or not (shape.rooted or shape.interpreted)

    @cached_property
    def _suspects(self) -> dict[tuple[bool, bool], list[Actor]]:
        rarest_first = sorted(self.kinds, key=lambda actor: len(actor.kin))
        return {
            (python, active): [
                actor
                for actor in rarest_first
                if actor.active == active and self.may_hold(actor, python)
            ]
            for python in (False, True)
            for active in (False, True)
        }

    def suspects(self, python: bool, active: bool) -> list[Actor]:
        return self._suspects[python, active]

    @cached_property
    def running(self) -> list[Actor]:
        return [actor for actor in self.suspects(False, True) if actor.kind == "running"]

    def ties(self, waiter: Actor) -> list[Tie]:
        """Other threads whose stacks share code with the place where `waiter` blocks."""
        if id(waiter.kin) not in self._function_ties:
            self._function_ties[id(waiter.kin)] = list(self._find_ties(waiter))
        return self._function_ties[id(waiter.kin)]

    def pointing_at(self, wanted: Wanted) -> list[Tie]:
        """Threads that have a pointer to the lock, or to the object around it."""
        return self._pointers.get(wanted, [])

    def in_function(self, frame: Frame) -> list[Place]:
        return self._places.get(("function", identity(frame)), [])

    def inside_block(self, file: str | None, expression: str) -> list[Place]:
        return self._places.get(("with", (file, expression)), [])[:_MOST_TIES]

    def holding(self, lock: str) -> list[Place]:
        return self._implied.get(lock, [])

    def _find_ties(self, waiter: Actor) -> Iterator[Tie]:
        if waiter.shape.site is None:
            return
        site = waiter.frames[waiter.shape.site]
        for actor, index in self.in_function(site)[:_MOST_TIES]:
            if actor.kin is not waiter.kin and _is_past(actor, index, site):
                yield Tie(SAME_LOCK, actor, index, f"it is in {waiter.site}, past that call")
        scopes = (scope_of(waiter.frames[i].function or "") for i in waiter.shape.own[:2])
        keys: list[tuple[int, tuple[str, object]]] = [
            (SAME_CLASS, ("scope", s)) for s in scopes if s
        ]
        keys.append((SAME_LIBRARY, ("library", _library(site))))
        for strength, key in keys:
            for actor, index in self._places.get(key, [])[:_MOST_TIES]:
                if actor.kin is not waiter.kin and not waits_at(actor, site):
                    what = "class" if strength == SAME_CLASS else "library"
                    reason = f"it is in {actor.name_at(index)}, of the same {what}"
                    yield Tie(strength, actor, index, reason)

    @cached_property
    def _places(self) -> dict[tuple[str, object], list[Place]]:
        places: dict[tuple[str, object], list[Place]] = defaultdict(list)
        for actor in _active_first(self.kinds):
            found: dict[tuple[str, object], int] = {}
            for index in () if actor.shape.idle else actor.shape.own:
                frame = actor.frames[index]
                found["function", identity(frame)] = index
                # Unrelated lambdas, inlined into their launchers, all share the launcher's class.
                if "glue" not in actor.shape.meanings[index].roles:
                    found["scope", scope_of(frame.function or "")] = index
                found["library", _library(frame)] = index
                for expression in frame.within:
                    found["with", (frame.file, expression)] = index
            for key, index in found.items():
                if key[1]:
                    places[key].append((actor, index))
        return places

    @cached_property
    def _implied(self) -> dict[str, list[Place]]:
        places: dict[str, list[Place]] = defaultdict(list)
        for actor in _active_first(self.kinds):
            for lock, index in actor.shape.implied_locks.items():
                places[lock].append((actor, index))
        return places

    @cached_property
    def _pointers(self) -> dict[Wanted, list[Tie]]:
        locks = {w.address: w for w in self.wanted if w.address and w.kind != "join"}
        addresses = sorted(locks)
        ties: dict[Wanted, list[Tie]] = defaultdict(list)
        for actor in self.actors if locks else ():
            for address in actor.thread.mentions:
                if address in locks and not actor.shape.idle:
                    ties[locks[address]].append(
                        Tie(SAME_CLASS, actor, None, "its stack points to it")
                    )
            for index in actor.shape.native:
                for name, digits in _POINTER.findall(actor.arguments(index)):
                    pointer, member = int(digits, 16), name in ("this", "self")
                    first = bisect_left(addresses, pointer)
                    for address in addresses[first : first + (8 if member else 1)]:
                        if address - pointer < (_MEMBER_REACH if member else _FIELD_REACH):
                            reason = f"the lock lies in `{name}` of its {actor.name_at(index)}"
                            ties[locks[address]].append(Tie(SAME_LOCK, actor, index, reason))
        return ties


def _active_first(actors: Iterable[Actor]) -> list[Actor]:
    return sorted(actors, key=lambda actor: not actor.active)


def _library(frame: Frame) -> str:
    return base_name(frame.module) if frame.module and ".so" in frame.module else ""


def waits_at(actor: Actor, site: Frame) -> bool:
    if actor.shape.site is None or not actor.blocked_on_lock:
        return False
    own = actor.frames[actor.shape.site]
    return (own.function, own.address, own.line) == (site.function, site.address, site.line)


def _is_past(actor: Actor, index: int, site: Frame) -> bool:
    frame = actor.frames[index]
    if frame.line and site.line and frame.line != site.line:
        return frame.line > site.line
    if frame.address is None or site.address is None:
        return index != actor.shape.site or actor.active
    # Compilers reorder blocks, so a lower address only counts against a thread that also waits.
    waits_here = index == actor.shape.site and actor.blocked_on_lock
    return frame.address > site.address if waits_here else frame.address != site.address
