"""Ranks the blocked threads that might hold a lock, by how well each would close a cycle."""

from triage.analysis.crowd import NO_TIE, SAME_LIBRARY, Crowd, Tie, waits_at
from triage.analysis.graph import Actor, Wanted
from triage.analysis.resources import released_mutex
from triage.analysis.shape import LOCKS

MOST_CONSIDERED = 8
NEEDS_INTERPRETER = ("gil", "world-stopped")

# What a suspect's own wait adds to its score. Each step in the strength of its tie adds 2.
_NEEDS_OUR_GIL = 5.0
_IS_THE_WAITER = 3.5
_ON_ANOTHER_LOCK = 3.0
ON_SOME_LOCK = 1.0
IN_A_JOIN = 0.5
_JOINING_IN_MAIN = 0.0
ON_ANYTHING = -0.5


def best_blocked(crowd: Crowd, wanted: Wanted, waiters: list[Actor], ties: list[Tie]) -> list[Tie]:
    """The blocked threads that fit best. If several fit equally, any of them may be the holder."""
    reason = "every other thread is idle, or waits for the same thing"
    others = crowd.suspects(wanted.kind == "python-lock", active=False)[: 4 * MOST_CONSIDERED]
    pool = {
        actor: Tie(NO_TIE, actor, None, reason)
        for first in others
        for actor in first.kin[:MOST_CONSIDERED]
        if actor.wants is not wanted and not _queues_alike(actor, waiters[0])
    }
    for tie in ties:
        if not tie.actor.active and tie.strength >= pool.get(tie.actor, tie).strength:
            pool[tie.actor] = tie
    if gil := interpreter_hold(waiters):  # Python code can keep a native lock between two calls
        paused = [a for a in crowd.kinds if a.kind in NEEDS_INTERPRETER and a is not waiters[0]]
        if paused and (gil.kind == "stop-world" or not pool):
            pool.setdefault(paused[0], Tie(NO_TIE, paused[0], None, reason))
    ranked = {
        tie: (score(wanted, waiters, tie), -len(tie.actor.kin))
        for tie in pool.values()
        if wanted.address is None or released_mutex(tie.actor) != wanted.address
    }
    top = max(ranked.values(), default=None)
    return [tie for tie, rank in ranked.items() if rank == top][:MOST_CONSIDERED]


def _queues_alike(actor: Actor, waiter: Actor) -> bool:
    """Workers that block at one place in their start function are waiting their turn."""
    at_start = len(actor.shape.own) == 1 and actor.wants and actor.wants.address is None
    return bool(at_start) and waits_at(actor, waiter.frames[waiter.shape.site or 0])


def interpreter_hold(waiters: list[Actor]) -> Wanted | None:
    holds = (waiter.hold_on("gil", "stop-world") for waiter in waiters)
    return next((hold.wanted for hold in holds if hold), None)


def score(wanted: Wanted, waiters: list[Actor], tie: Tie) -> float:
    actor, wants = tie.actor, tie.actor.wants
    if wants is wanted:
        closes = _IS_THE_WAITER
    elif actor.kind in NEEDS_INTERPRETER:
        closes = _NEEDS_OUR_GIL if interpreter_hold(waiters) else IN_A_JOIN
    elif actor.kind in LOCKS and wants:
        closes = _ON_ANOTHER_LOCK if known_distinct(wanted, wants) else ON_SOME_LOCK
    elif actor.kind == "join":
        in_main = actor.shape.site is None or (len(actor.shape.own) == 1 and actor.has("main-root"))
        closes = _JOINING_IN_MAIN if in_main or wanted.kind == "python-lock" else IN_A_JOIN
    else:
        closes = ON_ANYTHING
    # Sharing a library only breaks a draw.
    return closes + (0.25 if tie.strength == SAME_LIBRARY else 2 * tie.strength)


def known_distinct(first: Wanted, second: Wanted) -> bool:
    one_is_a_guard = (first.kind == "guard") != (second.kind == "guard")
    both_addressed = bool(first.address and second.address)
    return both_addressed or one_is_a_guard or first.library_lock != second.library_lock
