"""Words for a resource, for what an actor does, and for where it is."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.lock_uses import wanted
from triage.analysis.waits import Resource
from triage.explain.call_names import call_name
from triage.model.kinds import LOCKS, OF_INTERPRETER, TRAITS
from triage.model.service import Request
from triage.model.snapshot import Awaited, local_part
from triage.names import (
    base_name,
    counted,
    place,
    shorten,
    thread_label,
)

_DOING = {
    "running": "runs",
    "sleep": "sleeps",
    "disk": "waits for the disk",
    "system-call": "waits in a system call that triage does not know",
    "unknown": "is in a call that the dump does not name",
}
_BARE_NOUNS = OF_INTERPRETER | {"room", "receive", "send", "io", "disk", "loop", "fifo-open"}


def who(graph: Graph, actor: Actor) -> str:
    return thread_label(graph.snapshot.processes, actor.ref)


def request_name(request: Request) -> str:
    return f"job {request.name}" if request.is_job else request.name


def function(actor: Actor, index: int | None = None) -> str:
    """The program's function at that frame or, by default, where it waits."""
    index = actor.stack.place if index is None else index
    if index is not None and (actor.frames[index].binding or not actor.stack.is_a(index, "glue")):
        return actor.name_at(index)
    if index is not None:
        return "a lambda"
    if actor.stack.has("before-finalizing"):
        return "Python's exit"
    if actor.stack.interpreted:
        return "library code" if actor.stack.python else "Python code that is not shown"
    return "library code" if actor.frames else "an unknown function"


def located(actor: Actor, index: int | None = None) -> str:
    """`transfer (bank.cpp:10)`"""
    index = actor.stack.place if index is None else index
    location = "" if index is None else place(actor.frames[index])
    return function(actor, index) + (f" ({location})" if location else "")


def noun(actor: Actor) -> str:
    """What it waits for, in words that also fit the threads that wait for another one."""
    if actor.kind == "collective":
        return actor.stack.collective or "a collective"
    if actor.awaited:
        return _with_preposition(actor, _article(_type_of(actor.awaited)))
    reading = actor.thread.reading if actor.kind in ("socket-read", "receive") else None
    if reading and reading.outbound and reading.endpoint:
        return f"an answer from {reading.endpoint}"
    words = TRAITS[actor.kind].noun
    return words if actor.kind in _BARE_NOUNS else _article(words)


def name_of(graph: Graph, resource: Resource) -> str:
    actor, kind = resource.first, resource.kind
    symbol = (resource.symbol or "").replace("(anonymous namespace)::", "")
    reading = actor.thread.reading
    if kind == "join" and (target := graph.process_of(actor).join_target(resource)):
        return who(graph, target)
    if resource.collective:
        return call_name(resource.collective, graph.process_of(actor).facts)
    if resource.library_lock:
        return resource.library_lock
    if resource.awaited and kind == "database-lock":
        return _article(resource.awaited.type)
    if awaited := resource.awaited:
        return _lock_names(graph).get(resource) or _object_name(graph, resource, awaited)
    if kind == "guard":
        static = shorten(symbol.removeprefix("guard variable for "), 60)
        return f"the static {static}" if static else f"a static in {function(actor)}"
    if kind == "python-lock" and actor.stack.statement.lock:
        return f"`{actor.stack.statement.lock}`"
    if kind == "file-lock" and reading and reading.endpoint:
        return f"the lock on {shorten(base_name(reading.endpoint), 40)}"
    if kind in LOCKS and (name := _lock_names(graph).get(resource)):
        return name
    if kind == "child" and reading and (peers := reading.peers):
        return counted(len(peers), "", "child processes") if peers[1:] else f"process {peers[0]}"
    return "a lock" if kind == "mutex" and actor.stack.call.by_name else noun(actor)


def _article(words: str) -> str:
    has_vowel_sound = words[:1] in "aeiouAEIOU" and not words.startswith("once")
    return f"{'an' if has_vowel_sound else 'a'} {words}"


def _type_of(awaited: Awaited) -> str:
    if awaited.capacity:
        return f"pool of {awaited.capacity}"
    state = f"{awaited.state} " if awaited.state in ("full", "empty") else ""
    return state + awaited.type


def _with_preposition(actor: Actor, name: str) -> str:
    """What of the object it waits for."""
    awaited = actor.awaited
    is_queue = awaited is not None and awaited.is_queue
    part = {
        "put": "an item from " if is_queue else "data from ",
        "get": "room in ",
        "task_done": "the last task_done on ",
    }.get(awaited.ended_by if awaited else "", "")
    if actor.kind == "worker":
        return f"a result from {name}"
    return (one_from(awaited) if actor.kind == "permit" else part) + name


def one_from(pool: Awaited | None) -> str:
    return f"a {pool.type.removesuffix(' pool')} from " if pool and pool.capacity else "one from "


def _object_name(graph: Graph, resource: Resource, awaited: Awaited) -> str:
    """`the full Queue `self.done``"""
    if resource.kind == "task":
        tasks = [clue.actor for clue in graph.candidates[resource] if clue.actor]
        if len(awaited.parts) == 1 and tasks:
            return who(graph, tasks[0])
        return f"{counted(len(awaited.parts), 'task')} ({awaited.type})"
    if awaited.name is None:
        return _article(_type_of(awaited))
    return f"the {_type_of(awaited)} `{shorten(awaited.name, 40)}`"


@lru_cache(maxsize=1)
def _lock_names(graph: Graph) -> dict[Resource, str]:
    """Each hang that an audit predicts is a story of its own."""
    is_audit = any(process.facts.origin == "audit" for process in graph.processes[:1])
    stories = [process.resources for process in graph.processes] if is_audit else [list(graph.best)]
    return {key: name for each in stories for key, name in _told_apart(graph, each).items()}


def _told_apart(graph: Graph, among: Sequence[Resource]) -> dict[Resource, str]:
    """Locks that would have the same name, or none, get a letter. Addresses stay in the JSON."""
    alike: dict[tuple[str | None, str], dict[object, list[Resource]]] = defaultdict(dict)
    reused = _reused_variables(graph, among)
    for resource in sorted(among, key=lambda each: each not in graph.stuck):
        name = _own_name(graph, resource) if resource.kind in LOCKS else None
        name = None if name in reused else name
        if name or (resource.kind in LOCKS and (resource.address or resource.awaited)):
            process = None if resource.shared else resource.first.ref.process
            awaited = resource.awaited
            identity = awaited.key if awaited else (process, resource.address or resource)
            locks = alike[name, name or (awaited.type if awaited else TRAITS[resource.kind].noun)]
            locks.setdefault(identity, []).append(resource)
    names: dict[Resource, str] = {}
    for (name, words), locks in alike.items():
        for count, resources in enumerate(locks.values()):
            letter = chr(ord("A") + count) if count < 26 else str(count + 1)
            lettered = f"{name} ({letter})" if name else f"{words} {letter}"
            names |= dict.fromkeys(resources, name if name and len(locks) == 1 else lettered)
    return names


def _reused_variables(graph: Graph, among: Sequence[Resource]) -> set[str | None]:
    """One that stands for several locks is a parameter, and their holders call them otherwise."""
    keys: dict[str | None, set[str]] = defaultdict(set)
    for resource in among:
        if (
            resource.kind in LOCKS
            and (awaited := resource.awaited)
            and "." not in (awaited.name or ".")
        ):
            keys[_own_name(graph, resource)].add(local_part(awaited.key))
    return {name for name, locks in keys.items() if len(locks) > 1}


def _own_name(graph: Graph, resource: Resource) -> str | None:
    if resource.awaited:
        names = (waiter.awaited.name for waiter in resource.waiters if waiter.awaited)
        return next((f"`{shorten(name, 40)}`" for name in names if name), None)
    uses = [*map(wanted, resource.waiters[:100]), *(c.use for c in graph.best[resource])]
    uses = [use for use in uses if use]
    if member := next((use.member for use in uses if use and use.member), None):
        return shorten(member, 40)
    if symbol := (resource.symbol or "").replace("(anonymous namespace)::", ""):
        return shorten(symbol, 40).rpartition("::")[2] if len(symbol) > 40 else symbol
    if expression := next((use.expression for use in uses if use and use.expression), None):
        return f"`{shorten(expression, 40)}`"
    return None


def doing(graph: Graph, actor: Actor) -> str:
    if order := actor.thread.acquisition:
        return f"took {order.lock}" + (f" while it held {order.holding}" if order.holding else "")
    if actor.stack.is_helper and actor.stack.collective:
        return f"carries out {actor.stack.collective}"
    if actor.kind == "unknown" and graph.process_of(actor).facts.origin == "remains":
        return "was last seen" if actor.frames else "left no stack"
    if actor.idle and actor.stack.in_idle_pool:
        return "waits for work"
    if actor.thread.query and actor.kind == "receive":
        return f"waits for {actor.thread.query.database}"
    if actor.kind == "disk" and actor.stack.has("kernel"):
        return "waits for storage"
    if actor.kind in _DOING:
        return _DOING[actor.kind]
    resource = graph.waits.get(actor)
    name = name_of(graph, resource) if resource else noun(actor)
    timeout = " (with a timeout)" if actor.timed and resource and actor.kind != "worker" else ""
    if actor.kind == "join" and resource and graph.process_of(actor).join_target(resource):
        return f"joins {name}{timeout}"
    if (
        actor.kind == "permit"
        and actor.stack.has("lends")
        and not (actor.awaited and actor.awaited.capacity)
    ):
        name = "its connection pool"
    if actor.awaited and resource:
        if actor.awaited.timeout and not actor.timed:
            timeout = f" (for up to {span(actor.awaited.timeout)})"
        verb = "awaits" if actor.kind == "task" and actor.awaited else "waits for"
        return f"{verb} {_with_preposition(actor, name)}{timeout}"
    if actor.kind == "loop" and not actor.thread.task:
        if actor.stack.call.kind == "sleep":
            return "polls with a blocking sleep"
        return "waits for a socket that its own event loop serves"
    if actor.kind in ("read-lock", "write-lock"):
        return f"waits to {actor.kind.removesuffix('-lock')}-lock {name}{timeout}"
    if actor.kind == "mutex" and actor.stack.call.polls:
        return f"keeps trying for {name}"
    return f"waits {'in' if actor.kind == 'collective' else 'for'} {name}{timeout}"


def duration(actor: Actor) -> str | None:
    """How long it has waited, where that is known and long enough to mean something."""
    return span(actor.seconds_in_wait) if actor.seconds_in_wait >= 1 else None


def span(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds // 1:.0f} s"
    return f"{seconds // 60:.0f} min" if seconds < 7200 else f"{seconds // 3600:.0f} h"
