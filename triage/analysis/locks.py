"""Infers who holds a lock that records no owner, strongest evidence first."""

from triage.analysis.crowd import NO_TIE, SAME_CLASS, SAME_LOCK, Crowd, Tie
from triage.analysis.graph import Actor, Hold, Wanted
from triage.analysis.initialisers import infer_initialiser
from triage.analysis.reentry import ACROSS_SIGNAL, caller_of_destructors, reentry_sign
from triage.analysis.resources import released_mutex
from triage.analysis.shape import LOCKS
from triage.analysis.suspects import (
    IN_A_JOIN,
    MOST_CONSIDERED,
    NEEDS_INTERPRETER,
    ON_ANYTHING,
    ON_SOME_LOCK,
    best_blocked,
    interpreter_hold,
    known_distinct,
    score,
)
from triage.analysis.with_blocks import infer_from_with_blocks
from triage.model import Confidence
from triage.names import scope_of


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
    return sorted(one_of_each, key=lambda actor: len(actor.kin))[:MOST_CONSIDERED]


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
    others = [each for each in crowd.holding(lock)[:MOST_CONSIDERED] if each[0].wants is not wanted]
    if not others:
        return False
    # There may be one such lock per module or arena, so a fellow waiter may hold another one.
    actor, index = min(others, key=lambda each: each[0].shape.lock == lock)
    sure = actor.shape.lock != lock or (crowd.whole and not crowd.wakers)
    wanted.held_by(
        actor, "likely" if sure else "possible", f"{actor.name_at(index)} runs with it held", index
    )
    return True


def _by_ties(crowd: Crowd, wanted: Wanted, waiters: list[Actor], own: Tie) -> None:
    python = wanted.kind == "python-lock"
    active = crowd.suspects(python, active=True)
    if own.strength == ACROSS_SIGNAL:
        wanted.held_by(own.actor, "likely", own.reason, own.frame)
        return
    if python and active and own.strength < SAME_CLASS:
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
    best = [] if busy else best_blocked(crowd, wanted, waiters, ties)
    rival = score(wanted, waiters, best[0]) if best else ON_ANYTHING - 1
    # A blocked suspect must fit better than a thread that can go on, or than a plain re-entry.
    may_reenter = own.strength >= NO_TIE and not _is_at_start(crowd, own.actor)
    enough = ON_SOME_LOCK if active else IN_A_JOIN if may_reenter else ON_ANYTHING
    if own.strength >= SAME_CLASS and score(wanted, waiters, own) > rival:
        contested = (
            active or (best and best[0].strength == SAME_LOCK) or _may_be_woken(crowd, python)
        )
        sure = crowd.whole and not contested
        wanted.held_by(own.actor, "likely" if sure else "possible", own.reason, own.frame)
    elif rival >= enough:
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


def _may_be_woken(crowd: Crowd, python: bool) -> bool:
    """Some suspect waits on a condition or the like, and a thread is left that could signal it."""
    blocked = crowd.suspects(python, active=False) if crowd.wakers else []
    return any(
        a.kind not in LOCKS and a.kind not in ("join", *NEEDS_INTERPRETER) for a in blocked[:256]
    )


def _is_at_start(crowd: Crowd, waiter: Actor) -> bool:
    """A thread that blocks in its own start function has no caller that could hold the lock."""
    return len(waiter.shape.own) == 1 and waiter.shape.rooted and not crowd.graph.is_main(waiter)


def _confidence(crowd: Crowd, wanted: Wanted, own: Tie, tie: Tie, any_active: bool) -> Confidence:
    actor = tie.actor
    if any_active:
        return "possible"
    pairs_with_gil = actor.kind in NEEDS_INTERPRETER and interpreter_hold(wanted.waiters)
    if not crowd.whole:
        return "likely" if pairs_with_gil and tie.strength > NO_TIE else "possible"
    if pairs_with_gil or (crowd.live and not crowd.wakers):
        return "likely"
    if _may_be_woken(crowd, wanted.kind == "python-lock"):
        return "possible"
    if actor.kind == "condition" and not (wanted.address and released_mutex(actor)):
        return "possible"  # this may be the very lock that it gave up to wait
    if actor.kind in LOCKS and actor.wants:
        return "likely" if known_distinct(wanted, actor.wants) else "possible"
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
