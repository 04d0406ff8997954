"""What each blocked thread waits for, and the owners that were read rather than inferred."""

import re
from functools import cache, cached_property
from typing import cast

from triage.analysis.graph import Actor, WaitGraph, Wanted
from triage.analysis.shape import LOCKS
from triage.model import Frame, Process, WaitKind
from triage.names import counted, shorten

_JOIN_TARGET = re.compile(r"\b(threadid|expected)=(?:\w+@entry=)?(\d{1,20})\b")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*+"?')
_NOT_WAITING = frozenset({"running", "sleep", "io", "unknown"})
_ONE_PER_PROCESS: dict[str, str] = {
    "gil": "the GIL",
    "gil-handoff": "another thread to take the GIL",
    "parked": "an interpreter that has shut down",
    "world-stopped": "the end of a stop-the-world pause",
    "stop-world": "every thread to pause",
}
_NOUNS: dict[str, str] = {
    "mutex": "mutex",
    "read-lock": "reader-writer lock",
    "write-lock": "reader-writer lock",
    "once": "once-flag",
    "python-lock": "Python lock",
    "python-wait": "Python lock, queue or event",
    "join": "thread to end",
    "futex": "wake-up",
    "unknown": "call to return",
    "spin": "flag that it polls",
    "device": "GPU operation",
    "child": "child process",
    "worker": "worker process",
    "pipe-read": "pipe to be written",
    "pipe-write": "full pipe to be read",
}


class Resources:
    """Finds or makes the resources of one process."""

    def __init__(self, graph: WaitGraph, process: Process, actors: list[Actor]) -> None:
        self._graph, self._process, self._actors = graph, process, actors
        self._known: dict[object, Wanted] = {}

    @cached_property
    def _by_tid(self) -> dict[int | None, Actor]:
        return {actor.thread.tid: actor for actor in self._actors}

    @cached_property
    def _by_pthread(self) -> dict[int | None, Actor]:
        return {actor.thread.pthread: actor for actor in self._actors}

    def connect(self) -> list[Wanted]:
        for first in self._graph.kinds[self._actors[0].ref.process] if self._actors else ():
            if first.kind in _NOT_WAITING or first.shape.idle:
                continue
            wanted = self.wanted(first)
            if wanted.read or first.kind == "join":  # then each may wait for something else
                for actor in first.kin:
                    self.wanted(actor)
            else:
                wanted.waiters += first.kin[1:]
                for actor in first.kin:
                    actor.wants = wanted
        self._apply_printed_owners()
        return list(self._known.values())

    def wanted(self, actor: Actor) -> Wanted:
        """Make `actor` a waiter of its resource."""
        if actor.wants:
            return actor.wants
        address, symbol = _lock_of(actor)
        owner = self._owner(actor)
        key: object = id(actor.kin)
        if actor.kind in _ONE_PER_PROCESS:
            key = actor.kind, address if actor.kind == "gil" else None  # one per sub-interpreter
        elif actor.kind == "join" and owner:
            key = owner
        elif address is not None:
            key = address
        elif actor.thread.reading:
            key = actor
        wanted = self._known.get(key)
        if wanted is None:
            wanted = self._known[key] = self._new(actor, address, symbol, owner)
            self._graph.resources.append(wanted)
        if not wanted.holds and not wanted.fate:
            self._apply_owner(wanted, actor, owner)
        wanted.waiters.append(actor)
        actor.wants = wanted
        return wanted

    def joins_absent_thread(self, actor: Actor) -> bool:
        """The join names a thread that has just ended, or that the dump leaves out."""
        if actor.kind != "join" or None in self._by_pthread:
            return False
        return int(_join_arguments(actor).get("threadid", 0)) != 0 and self._owner(actor) is None

    def _new(
        self, actor: Actor, address: int | None, symbol: str | None, owner: Actor | None
    ) -> Wanted:
        kind = cast(WaitKind, "futex" if actor.kind == "unknown" else actor.kind)
        library_lock = None
        if kind in LOCKS:
            named = symbol and self._graph.catalogue.meaning(Frame(symbol.partition("+")[0])).takes
            library_lock = named or actor.shape.lock
        if kind == "join" and owner:
            name = self._graph.label(owner)
        else:
            name = _ONE_PER_PROCESS.get(kind) or library_lock or _name(actor, address, symbol)
        read = bool(actor.thread.reading or actor.thread.gil == "waits" or address or owner)
        wanted = Wanted(kind, name, address, symbol, library_lock, read=read)
        if kind == "parked":
            wanted.fate = "never"
        return wanted

    def _owner(self, actor: Actor) -> Actor | None:
        if reading := actor.thread.reading:
            return None if reading.owner_fate else self._by_tid.get(reading.owner or 0)
        if actor.kind != "join":
            return None
        printed = _join_arguments(actor)
        by_pthread = self._by_pthread.get(int(printed.get("threadid", 0)))
        return by_pthread or self._by_tid.get(int(printed.get("expected", 0)))

    def _apply_owner(self, wanted: Wanted, waiter: Actor, owner: Actor | None) -> None:
        reading = waiter.thread.reading
        if owner and waiter.kind == "join":
            wanted.held_by(owner, "proven", "the join's argument names this thread")
        elif owner:
            wanted.held_by(owner, "proven", "the lock's memory names it as the owner")
        elif reading and reading.owner_fate and reading.steady:
            wanted.fate, wanted.owner_tid = reading.owner_fate, reading.owner

    def _apply_printed_owners(self) -> None:
        mutexes = [w for w in self._known.values() if w.kind == "mutex"]
        for printed in self._process.owners:
            matching = [
                wanted
                for wanted in mutexes
                if (printed.address and wanted.address == printed.address)
                or (printed.expression and wanted.symbol == printed.expression)
            ]
            named = bool(matching)
            if (
                not named
                and printed.address is None
                and len(mutexes) == 1 == len(self._process.owners)
            ):
                matching = mutexes if mutexes[0].symbol is None else []
            for wanted in matching:
                if wanted.holds:
                    continue
                if owner := self._by_tid.get(printed.tid):
                    reason = f"the printed mutex has __owner = {printed.tid}"
                    wanted.held_by(owner, "proven" if named else "likely", reason)


def _wait_arguments(actor: Actor) -> str:
    return " ".join(map(actor.arguments, range(actor.shape.wait.last + 1)))


def _join_arguments(actor: Actor) -> dict[str, str]:
    return dict(_JOIN_TARGET.findall(_wait_arguments(actor)))


def _lock_of(actor: Actor) -> tuple[int | None, str | None]:
    """The address and symbol of what it waits on, from the outermost frame that prints them."""
    if reading := actor.thread.reading:
        return reading.address, reading.symbol
    if actor.kind in LOCKS:
        for index, names in actor.shape.address_arguments:
            if actor.frames[index].arguments:
                text = actor.arguments(index)
                if found := _argument(names).search(_STRING.sub("", text) if '"' in text else text):
                    return int(found[1], 16), found[2]
    return None, None


def released_mutex(actor: Actor) -> int | None:
    """The mutex that it gave up to wait on a condition, if the frames print it."""
    if actor.kind != "condition":
        return None
    found = _argument(("mutex",)).search(_wait_arguments(actor))
    return int(found[1], 16) if found else None


@cache
def _argument(names: tuple[str, ...]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, names))
    return re.compile(
        rf"\b(?:{either})(?:@entry)?=(?:\w+@entry=)?0x(0*[1-9a-f][0-9a-f]{{2,15}})"
        r"(?: <(.{1,999}?)>(?=, \w+[=@]|$))?"
    )


def _name(actor: Actor, address: int | None, symbol: str | None) -> str:
    kind = actor.kind
    if symbol:
        symbol = symbol.replace("(anonymous namespace)::", "")
    if kind == "guard":
        static = symbol and shorten(symbol.removeprefix("guard variable for "), 60)
        return f"the static {static}" if static else f"a static in {actor.site}"
    if kind == "collective":
        return actor.shape.collective or "a collective"
    if kind == "python-lock" and actor.shape.python_lock:
        return f"`{actor.shape.python_lock[1]}`"
    if symbol and kind in LOCKS:
        return shorten(symbol, 40).rpartition("::")[2] if len(symbol) > 40 else symbol
    noun = _NOUNS.get(kind, kind)
    if kind == "child" and actor.thread.reading and len(peers := actor.thread.reading.peers):
        return f"process {peers[0]}" if len(peers) == 1 else counted(len(peers), noun, noun + "es")
    return f"the {noun} at {address:#x}" if address and kind in LOCKS else f"a {noun}"
