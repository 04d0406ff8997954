"""Infers who is running the initialiser behind a static's guard or a once-flag."""

from collections.abc import Iterator

from triage.analysis.crowd import SAME_CLASS, SAME_LOCK, Crowd, Tie, identity
from triage.analysis.graph import Actor, Wanted

# A stripped initialiser is called within this many bytes after its guard is taken.
_CALL_REACH = 128
_MOST_SEARCHED = 64


def infer_initialiser(crowd: Crowd, wanted: Wanted, waiters: list[Actor]) -> bool:
    ties = [tie for waiter in waiters for tie in _initialising(crowd, wanted, waiter)]
    if not ties:
        return False
    # A thread that can go on is the harmless explanation, so it comes first.
    best = max(ties, key=lambda t: (t.actor.active, t.strength, t.actor.wants is wanted, t.frame))
    guessed = best.frame is not None and best.actor.frames[best.frame].guessed
    sure = (best.strength == SAME_LOCK and not guessed) or best.actor.active
    wanted.held_by(best.actor, "likely" if sure else "possible", best.reason, best.frame)
    return True


def _initialising(crowd: Crowd, wanted: Wanted, waiter: Actor) -> Iterator[Tie]:
    if waiter.shape.site is None:
        return
    site = waiter.frames[waiter.shape.site]
    places = [(waiter, index) for index in waiter.shape.own[1:]]
    if identity(site):
        places += [
            place for place in crowd.in_function(site)[:_MOST_SEARCHED] if place[0] is not waiter
        ]
    else:
        others = [actor for actor in crowd.kinds[:_MOST_SEARCHED] if actor is not waiter]
        places += [(actor, index) for actor in others for index in actor.shape.own]
    static = (wanted.symbol or "").removeprefix("guard variable for ")

    for actor, index in places:
        frame = actor.frames[index]
        if actor.kind == wanted.kind and index == actor.shape.site:
            continue
        same_function = identity(site) and identity(frame) == identity(site)
        distance = (frame.address or 0) - (site.address or 0)
        if wanted.kind == "once":
            if (same_function or (site.address and not distance)) and _runs_once(actor, index):
                yield Tie(SAME_LOCK, actor, index, f"it runs the once callback of {waiter.site}")
        elif same_function and (distance or not site.address or frame.inlined):
            # A thread at a later line may have left the initialiser behind.
            later = actor is not waiter and frame.line and site.line and frame.line > site.line + 9
            reason = f"it is in {waiter.site}, past the guard"
            yield Tie(SAME_CLASS if later else SAME_LOCK, actor, index, reason)
        elif static and f"<{static}" in actor.arguments(index):
            yield Tie(SAME_LOCK, actor, index, f"{actor.name_at(index)} is building that object")
        elif not identity(site) and 0 < distance <= _CALL_REACH:
            yield Tie(SAME_CLASS, actor, index, "it is a few instructions past the guard")
    yield from _building_named_object(waiter)


def _runs_once(actor: Actor, index: int) -> bool:
    """The frames just inside this one are the once machinery, and the callback is inside them."""
    inner = actor.shape.own_inside(index)
    between = actor.shape.meanings[(inner or 0) + 1 : index]
    return inner is not None and any(m.waits == "once" or "libc" in m.roles for m in between)


def _building_named_object(waiter: Actor) -> Iterator[Tie]:
    """gdb labels a pointer into a function's static as `<accessor()::name>`."""
    function = waiter.frames[waiter.shape.own[0]].function
    for index in waiter.shape.own[1:]:
        this = waiter.arguments(index).partition(", ")[0]
        if waiter.kind == "guard" and this.startswith("this=") and f" <{function}(" in this:
            reason = f"{waiter.name_at(index)} is building a static of {waiter.site}"
            yield Tie(SAME_LOCK, waiter, index, reason)
            return
