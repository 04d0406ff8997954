"""Who could end a wait that has no owner: a condition, a future, or a join of an unnamed thread.

Such a wait is idle until it matters, which is when its thread holds something that others want.
"""

from collections import deque

from triage.analysis.crowd import SAME_CLASS, Crowd, identity
from triage.analysis.graph import Actor
from triage.model import Confidence

_OWNERLESS = frozenset(
    {"join", "condition", "future", "semaphore", "barrier", "futex", "python-wait"}
)
_UNCLEAR = frozenset({"unknown", "spin", "device"})  # it may not be waiting for a thread at all
_MOST_FOLLOWED = 256


def infer_releasers(crowd: Crowd) -> None:
    for actor in dict.fromkeys(hold.actor for wanted in crowd.wanted for hold in wanted.holds):
        if _is_open(crowd, actor):
            _close_cycle(crowd, actor)
    _join_each_other(crowd)


def _is_open(crowd: Crowd, actor: Actor) -> bool:
    if actor.timed or actor.moving or (actor.wants and actor.wants.holds):
        return False
    if crowd.resources.joins_absent_thread(actor):
        return False
    return actor.kind in _OWNERLESS or actor.kind in _UNCLEAR


def _close_cycle(crowd: Crowd, actor: Actor) -> None:
    behind = _queued_behind(actor)
    if actor.kind == "join":
        behind = [other for other in behind if not crowd.graph.is_main(other)]
    if not behind:
        return
    has_gil = actor.hold_on("gil", "stop-world") is not None
    rivals = [other for other in crowd.wakers if _could_end_wait(crowd, other, actor, has_gil)]
    tied = {tie.actor for tie in crowd.ties(actor) if tie.strength >= SAME_CLASS}

    def fit(other: Actor) -> tuple[bool, bool, bool]:
        exiting = actor.kind == "join" and other.has("thread-exit")
        return exiting, other in tied, bool(other.shape.native)

    chosen = max(behind, key=fit)
    exiting, related, native = fit(chosen)
    confidence: Confidence
    if actor.kind in _UNCLEAR:
        if not (native or (actor.shape.python and actor.hold_on("python-lock"))):
            return
        confidence, reason = "possible", "it is queued behind the waiting thread"
    elif not rivals:
        # A peer that waits for its turn at the same function is seldom the thread being joined.
        peer = actor.kind == "join" and not crowd.live and _in_one_function(actor, chosen)
        confidence = "likely" if (crowd.whole and not peer) or exiting else "possible"
        reason = "no other thread is left that could"
    elif any(other in tied for other in rivals):
        return
    elif exiting:
        confidence, reason = "likely", "it has finished its work and is exiting"
    elif related or (has_gil and native):
        confidence, reason = "possible", "it fits best, though other threads can still run"
    else:
        return
    crowd.resources.wanted(actor).held_by(chosen, confidence, reason)


def _in_one_function(first: Actor, second: Actor) -> bool:
    sites = [identity(a.frames[a.shape.site]) for a in (first, second) if a.shape.site is not None]
    return len(sites) == 2 and bool(sites[0]) and sites[0] == sites[1]


def _could_end_wait(crowd: Crowd, other: Actor, actor: Actor, has_gil: bool) -> bool:
    if other is actor or (has_gil and other.shape.interpreted and not other.shape.left_interpreter):
        return False
    return actor.kind != "join" or not crowd.graph.is_main(other)


def _queued_behind(actor: Actor) -> list[Actor]:
    found, frontier = {actor: None}, deque([actor])
    while frontier and len(found) < _MOST_FOLLOWED:
        for hold in frontier.popleft().holds:
            for waiter in hold.wanted.waiters[:_MOST_FOLLOWED]:
                if waiter not in found and not waiter.active:
                    found[waiter] = None
                    frontier.append(waiter)
    return list(found)[1:]


def _join_each_other(crowd: Crowd) -> None:
    """If every thread but the main one is in a join, they can only be joining each other."""
    if not crowd.whole:
        return
    joiners = []
    for actor in crowd.actors:
        if not crowd.graph.is_main(actor) and not actor.shape.helper:
            if actor.kind != "join" or not _is_open(crowd, actor):
                return
            joiners.append(actor)
    for actor, following in zip(joiners, joiners[1:] + joiners[:1], strict=True):
        wanted = crowd.resources.wanted(actor)
        if len(joiners) > 1:
            wanted.held_by(following, "likely", "every thread that could be joined is in a join")
