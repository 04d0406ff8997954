"""Tells one thread's part in a finding as steps, in the order that they happened."""

from triage.analysis.crashes import crash_of
from triage.analysis.graph import Actor, Hold, WaitGraph, Wanted
from triage.analysis.groups import doing
from triage.analysis.shape import LOCKS
from triage.model import Basis, Column, Step

_MOST_CONTEXT = 3


def column(actor: Actor, holds: list[Hold]) -> Column:
    beyond = len(actor.frames)
    placed = [(_when(hold, beyond), _hold_step(hold)) for hold in holds if _is_held(hold)]
    placed += _context(actor)
    steps = [step for _, step in sorted(placed, key=lambda pair: -pair[0])]
    told = {index for step in steps for index in step.frames}
    return Column(actor.ref, (*steps, _last_step(actor, holds, told)))


def evidence(graph: WaitGraph, holds: list[Hold]) -> list[str]:
    by_resource: dict[Wanted, list[Hold]] = {}
    for hold in holds:
        by_resource.setdefault(hold.wanted, []).append(hold)
    lines = []
    for wanted, (first, *others) in by_resource.items():
        who = " or ".join(graph.label(hold.actor) for hold in (first, *others[:3]))
        claim = f"{who} {'holds' if _is_held(first) else 'can end the wait for'} {wanted.name}"
        if wanted.kind == "join":
            claim = f"{graph.label(wanted.waiters[0])} joins {who}"
        lines.append(f"{first.basis.capitalize()}: {claim}; {first.reason}.")
    return lines


def _is_held(hold: Hold) -> bool:
    return hold.wanted.kind in LOCKS or hold.wanted.kind in ("gil", "world-stopped")


def _when(hold: Hold, beyond: int) -> float:
    return beyond if hold.frame is None else hold.frame + 0.5


def _hold_step(hold: Hold) -> Step:
    actor, wanted, frame = hold.actor, hold.wanted, hold.frame
    verb = {"guard": "initialises", "once": "runs the callback of"}.get(wanted.kind, "holds")
    if wanted.kind == "gil":
        frame = next((i for i in actor.shape.own if actor.frames[i].python), None)
    text = "stops the world" if wanted.kind == "world-stopped" else f"{verb} {wanted.name}"
    if len(wanted.holds) > 1 or (wanted is actor.wants and frame is None and hold.basis != "read"):
        text = f"may hold {wanted.name}"
    return Step(text, () if frame is None else (frame,), hold.basis)


def _context(actor: Actor) -> list[tuple[float, Step]]:
    """Stages that the catalogue has words for, each with the program's function that it ran."""
    shape = actor.shape
    labelled = {m.label: i for i, m in reversed(list(enumerate(shape.meanings))) if m.label}
    if shape.signal_frame is not None:
        labelled["handles a signal"] = shape.signal_frame
    steps = []
    shown = {shape.site, None}
    for label, index in sorted(labelled.items(), key=lambda pair: pair[1])[:_MOST_CONTEXT]:
        roles = shape.meanings[index].roles
        inside = (
            index if index in shape.own and "static-init" not in roles else shape.own_inside(index)
        )
        fresh = inside is not None and inside not in shown and "loading" not in roles
        steps.append((float(index), Step(label, (inside or 0,) if fresh else ())))
        shown.add(inside)
    return steps


def _last_step(actor: Actor, holds: list[Hold], told: set[int]) -> Step:
    shape = actor.shape
    if (crash := crash_of(actor)) and not actor.blocked_on_lock:
        own = [index for index in shape.own if index >= crash.frame and index not in told][:2]
        return Step(f"dies of {crash.cause}", _outermost_first({crash.frame, *own}, actor), "read")
    outer = max((hold.frame or 0 for hold in holds if hold.wanted is actor.wants), default=0)
    own = [index for index in shape.own if "glue" not in shape.meanings[index].roles] or [
        *shape.own
    ]
    path = [index for index in own if index < outer] or list(own[:2])
    path = path if len(path) <= 5 else [*path[:3], *path[-2:]]
    path += [index for index in own if actor.frames[index].python][:1]
    # Frames further out than the last step's would break the order of events.
    frames = {index for index in path if index == own[0] or index < min(told, default=index + 1)}
    basis: Basis | None = (
        None if actor.wants is None else "read" if actor.wants.read else "inferred"
    )
    return Step(doing(actor), _outermost_first(frames or {shape.place or 0}, actor), basis)


def _outermost_first(indexes: set[int], actor: Actor) -> tuple[int, ...]:
    return tuple(sorted((i for i in indexes if 0 <= i < len(actor.frames)), reverse=True))
