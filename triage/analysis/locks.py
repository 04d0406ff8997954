"""Infers who holds a lock that records no owner, strongest evidence first."""

from triage.analysis.crowd import NO_TIE, SAME_CLASS, SAME_LIBRARY, SAME_LOCK, Crowd, Tie, waits_at
from triage.analysis.graph import Actor, Hold, Wanted
from triage.analysis.initialisers import infer_initialiser
from triage.analysis.reentry import ACROSS_SIGNAL, caller_of_destructors, reentry_sign
from triage.analysis.shape import LOCKS
from triage.analysis.with_blocks import infer_from_with_blocks
from triage.model import Confidence
from triage.names import scope_of

_MOST_CONSIDERED = 8
_NEEDS_INTERPRETER = ("gil", "world-stopped")


def infer_lock_holders(crowd: Crowd) -> None:
    signs: dict[int, Tie] = {}
    for wanted in crowd.wanted:
        if wanted.kind not in LOCKS or wanted.fate:
            continue
        if wanted.holds:
            _find_where_taken(crowd, wanted.holds[0])
            continue
        waiters = _unlike([actor for actor in wanted.waiters if not actor.active])
        if not waiters:
            _name_current_holder(crowd, wanted)
            continue
        if _by_library_frames(crowd, wanted, waiters) or infer_from_with_blocks(crowd, wanted):
            continue
        if wanted.kind in ("guard", "once") and infer_initialiser(crowd, wanted, waiters):
            continue
        for waiter in waiters:
            if id(waiter.kin) not in signs:
                reentrant = crowd.graph.catalogue.is_reentrant(wanted.library_lock)
                signs[id(waiter.kin)] = reentry_sign(waiter, reentrant)
        own = [signs[id(waiter.kin)]._replace(actor=waiter) for waiter in waiters]
        _by_ties(crowd, wanted, waiters, max(own, key=_reentry_order))


def _find_where_taken(crowd: Crowd, hold: Hold) -> None:
    """Memory names the owner. Its frames may show which function took the lock."""
    actor, wanted = hold.actor, hold.wanted
    if wanted.library_lock in actor.shape.implied_locks:
        hold.frame = actor.shape.implied_locks[wanted.library_lock]
    elif actor.wants is wanted:
        hold.frame = reentry_sign(actor, False).frame or caller_of_destructors(actor)
    elif wanted.kind == "guard":
        ties = crowd.ties(wanted.waiters[0])
        hold.frame = next(
            (t.frame for t in ties if t.actor is actor and t.strength == SAME_LOCK), None
        )


def _name_current_holder(crowd: Crowd, wanted: Wanted) -> None:
    """The waiters get their turn, so this only says whom they wait for."""
    for tie in crowd.ties(wanted.waiters[0]):
        if tie.actor.active and tie.strength == SAME_LOCK and tie.actor.wants is not wanted:
            wanted.held_by(tie.actor, "likely", tie.reason, tie.frame)
            return


def _unlike(waiters: list[Actor]) -> list[Actor]:
    if len(waiters) < 2:
        return waiters
    one_of_each = {id(actor.kin): actor for actor in reversed(waiters)}.values()
    return sorted(one_of_each, key=lambda actor: len(actor.kin))[:_MOST_CONSIDERED]


def _reentry_order(sign: Tie) -> tuple[int, bool, int]:
    # A reader only queues behind a writer, so of the two it is the reader that holds the lock.
    return sign.strength, sign.actor.kind == "read-lock", len(sign.actor.shape.own)


def _by_library_frames(crowd: Crowd, wanted: Wanted, waiters: list[Actor]) -> bool:
    lock = wanted.library_lock
    if lock is None:
        return False
    for waiter in waiters:
        index = waiter.shape.implied_locks.get(lock)
        if index is not None and "reentrant" not in waiter.shape.meanings[index].roles:
            wanted.held_by(waiter, "likely", f"{waiter.name_at(index)} runs with it held", index)
            return True
    for actor, index in crowd.holding(lock)[:_MOST_CONSIDERED]:
        if actor.wants is not wanted:
            wanted.held_by(actor, "likely", f"{actor.name_at(index)} runs with it held", index)
            return True
    return False


def _by_ties(crowd: Crowd, wanted: Wanted, waiters: list[Actor], own: Tie) -> None:
    python = wanted.kind == "python-lock"
    active = crowd.suspects(python, active=True)
    if own.strength == ACROSS_SIGNAL:
        wanted.held_by(own.actor, "likely", own.reason, own.frame)
        return
    if python and active and crowd.whole and own.strength < SAME_CLASS:
        return  # any thread may release a Python lock, and programs use them as signals

    ties = [
        tie for waiter in waiters for tie in crowd.ties(waiter) if tie.actor.wants is not wanted
    ]
    if not crowd.running or crowd.live:
        ties += [tie for tie in crowd.pointing_at(wanted) if tie.actor.wants is not wanted]
    working = max((t for t in ties if t.actor.active), key=lambda t: t.strength, default=None)
    if working and working.strength >= max(SAME_CLASS, own.strength):
        wanted.held_by(working.actor, "likely", working.reason, working.frame)
        return

    busy = bool(crowd.running) and not python
    best = [] if busy else _best_blocked(crowd, wanted, waiters, ties)
    rival = _score(wanted, waiters, best[0]) if best else -1.0
    if own.strength >= SAME_CLASS and own.strength * 2 + 3.5 > rival:
        alone = crowd.whole and not active and not (best and best[0].strength == SAME_LOCK)
        wanted.held_by(own.actor, "likely" if alone else "possible", own.reason, own.frame)
    elif best and rival >= (
        1 if active else -1 if own.strength < NO_TIE or _is_at_start(crowd, own.actor) else 0.5
    ):
        for tie in best:
            confidence = _confidence(crowd, wanted, own, tie, bool(active))
            wanted.held_by(tie.actor, confidence, tie.reason, tie.frame)
    elif active:
        _blame_active(
            crowd, wanted, waiters, [working.actor] if working else crowd.running or active
        )
    elif own.strength == NO_TIE:
        alone = crowd.live and crowd.whole and not crowd.wakers
        if crowd.whole or len(crowd.actors) == 1:
            wanted.held_by(own.actor, "likely" if alone else "possible", own.reason)


def _is_at_start(crowd: Crowd, waiter: Actor) -> bool:
    """A thread that blocks in its own start function has no caller that could hold the lock."""
    return len(waiter.shape.own) == 1 and waiter.shape.rooted and not crowd.graph.is_main(waiter)


def _best_blocked(crowd: Crowd, wanted: Wanted, waiters: list[Actor], ties: list[Tie]) -> list[Tie]:
    """The blocked threads that fit best. If several fit equally, any of them may be the holder."""
    reason = "every other thread is idle, or waits for the same thing"
    others = crowd.suspects(wanted.kind == "python-lock", active=False)[: 4 * _MOST_CONSIDERED]
    pool = {
        actor: Tie(NO_TIE, actor, None, reason)
        for first in others
        for actor in first.kin[:_MOST_CONSIDERED]
        if actor.wants is not wanted and not _queues_alike(actor, waiters[0])
    }
    for tie in ties:
        if not tie.actor.active and tie.strength >= pool.get(tie.actor, tie).strength:
            pool[tie.actor] = tie
    if gil := _interpreter_hold(waiters):  # Python code can keep a native lock between two calls
        paused = [a for a in crowd.kinds if a.kind in _NEEDS_INTERPRETER and a is not waiters[0]]
        if paused and (gil.kind == "stop-world" or not pool):
            pool.setdefault(paused[0], Tie(NO_TIE, paused[0], None, reason))
    ranked = {tie: (_score(wanted, waiters, tie), -len(tie.actor.kin)) for tie in pool.values()}
    top = max(ranked.values(), default=None)
    return [tie for tie, rank in ranked.items() if rank == top][:_MOST_CONSIDERED]


def _queues_alike(actor: Actor, waiter: Actor) -> bool:
    """Workers that block at one place in their start function are waiting their turn."""
    at_start = len(actor.shape.own) == 1 and actor.wants and actor.wants.address is None
    return bool(at_start) and waits_at(actor, waiter.frames[waiter.shape.site or 0])


def _interpreter_hold(waiters: list[Actor]) -> Wanted | None:
    holds = (waiter.hold_on("gil", "stop-world") for waiter in waiters)
    return next((hold.wanted for hold in holds if hold), None)


def _score(wanted: Wanted, waiters: list[Actor], tie: Tie) -> float:
    """A tie, plus how well the thread's own wait would close a cycle."""
    actor, wants = tie.actor, tie.actor.wants
    if actor.kind in _NEEDS_INTERPRETER:
        closes = 5.0 if _interpreter_hold(waiters) else 0.5
    elif actor.kind in LOCKS and wants:
        closes = 3 if _known_distinct(wanted, wants) else 1
    elif actor.kind == "join":
        in_main = actor.shape.site is None or (len(actor.shape.own) == 1 and actor.has("main-root"))
        closes = 0 if in_main or wanted.kind == "python-lock" else 0.5
    else:
        closes = -0.5
    return tie.strength * 2 + closes if tie.strength != SAME_LIBRARY else closes + 0.25


def _known_distinct(first: Wanted, second: Wanted) -> bool:
    if first.address and second.address:
        return True
    return first.library_lock != second.library_lock or (first.kind == "guard") != (
        second.kind == "guard"
    )


def _confidence(crowd: Crowd, wanted: Wanted, own: Tie, tie: Tie, any_active: bool) -> Confidence:
    actor = tie.actor
    if any_active:
        return "possible"
    pairs_with_gil = actor.kind in _NEEDS_INTERPRETER and _interpreter_hold(wanted.waiters)
    if not crowd.whole:
        return "likely" if pairs_with_gil and tie.strength > NO_TIE else "possible"
    if pairs_with_gil or (crowd.live and not crowd.wakers):
        return "likely"
    if actor.kind in LOCKS and actor.wants:
        return "likely" if _known_distinct(wanted, actor.wants) else "possible"
    # A worker that deadlocks on itself is joined in just the same way.
    sure = tie.strength >= SAME_CLASS and (own.strength < NO_TIE or _shallow(own.actor))
    return "likely" if sure else "possible"


def _shallow(actor: Actor) -> bool:
    scopes = [scope_of(actor.frames[index].function or "") for index in actor.shape.own]
    return len(scopes) < 2 or (bool(scopes[0]) and scopes.count(scopes[0]) == 1)


def _blame_active(crowd: Crowd, wanted: Wanted, waiters: list[Actor], active: list[Actor]) -> None:
    at_start = all(_is_at_start(crowd, waiter) for waiter in waiters)
    sure = crowd.whole and (crowd.live or (at_start and len(active) == 1))
    for actor in active[:3]:
        reason = "it is in the program's own code, and not waiting for another thread"
        wanted.held_by(actor, "likely" if sure else "possible", reason)
