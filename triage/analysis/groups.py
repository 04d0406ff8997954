"""Groups of threads with like stacks, and a few words for what each group is doing."""

from triage.analysis.graph import Actor, WaitGraph
from triage.model import Group, State

_ORDER: list[State] = ["crashed", "stuck", "blocked", "active", "idle"]
_DOING = {
    "running": "runs",
    "sleep": "sleeps",
    "io": "waits for input or output",
    "unknown": "is in a call that the dump does not name",
}


def doing(actor: Actor) -> str:
    if actor.shape.idle:
        return "waits for work"
    if actor.wants is None:
        return _DOING.get(actor.kind, "waits")
    name = actor.wants.name
    timeout = ", with a timeout" if actor.timed and actor.kind != "worker" else ""
    if actor.kind == "join" and actor.wants.read and actor.wants.holds:
        return f"joins {name}{timeout}"
    if actor.kind in ("read-lock", "write-lock"):
        return f"waits to {actor.kind.removesuffix('-lock')}-lock {name}{timeout}"
    return f"waits {'in' if actor.kind == 'collective' else 'for'} {name}{timeout}"


def groups_of(graph: WaitGraph, states: dict[Actor, State], apart: set[Actor]) -> list[Group]:
    """`states` overrides what the graph says, and each thread in `apart` gets its own group."""
    members: dict[object, list[Actor]] = {}
    singled_out = {id(actor.kin) for actor in (*states, *apart)}
    for first in graph.one_of_each():
        # The low bits of an address tell stripped functions apart in any process.
        unnamed = tuple(
            (frame.address or 0) & 0xFFF for frame in first.frames if not frame.function
        )
        key = first.shape, first.kind, unnamed, _state(first)
        if id(first.kin) not in singled_out:
            members.setdefault((key, None), []).extend(first.kin)
            continue
        for actor in first.kin:
            members.setdefault(actor if actor in apart else (key, states.get(actor)), []).append(
                actor
            )
    groups = [_group(actors, states.get(actors[0])) for actors in members.values()]
    return sorted(groups, key=lambda group: (_ORDER.index(group.state), -len(group.threads)))


def _group(actors: list[Actor], state: State | None) -> Group:
    first = actors[0]
    own = set(first.shape.own)
    text = doing(first)
    if first.wants and any(actor.wants is not first.wants for actor in actors):
        text = f"waits for {generic_name(first)}"
    return Group(
        threads=tuple(actor.ref for actor in actors),
        state=state or _state(first),
        doing=text,
        place=first.shape.place,
        runtime_frames=tuple(index for index in range(len(first.frames)) if index not in own),
    )


def generic_name(actor: Actor) -> str:
    """What it waits for, in words that also fit the threads that wait for another one."""
    assert actor.wants is not None
    if actor.kind == "join":
        return "a thread to end"
    name, at, _ = actor.wants.name.partition(" at 0x")
    return name.replace("the ", "a ", 1) if at else name


def _state(actor: Actor) -> State:
    if actor.shape.idle:
        return "idle"
    if actor.blocked_on_lock or actor.kind in ("gil", "join", "future", "collective"):
        return "active" if actor.moving else "blocked"
    if actor.holds or actor.kind in ("running", "unknown"):
        return "active" if actor.active else "blocked"
    return "idle"
