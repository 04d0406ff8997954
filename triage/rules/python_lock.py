"""Threads are stuck on `threading` locks, or on the import or logging locks.

Python locks deadlock as mutexes do: taken in opposite orders, or taken twice. The second time can
be hard to see, since `__del__`, weakref callbacks and signal handlers run between any two
bytecodes. A plain `Lock` records no owner and any thread may release it, so this is only claimed
when no other thread can run.

Take locks in one order, use an `RLock` where code can re-enter, and take none in finalisers.
"""

from triage.analysis.graph import Knot
from triage.names import place
from triage.rules.phrases import cycle, lock_name, path_back_in, sites, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    with seats_lock, payments_lock:   # the same order everywhere
        ...
"""
REENTRY = """
    lock = threading.RLock()   # its own thread may take it again
"""


def explain(knot: Knot) -> Claim | None:
    if "python-lock" not in knot.kinds:
        return None
    if (hold := knot.self_held) is None:
        return Claim(
            f"{cycle(knot)}: each holds what another needs.",
            f"take the locks in one order in {sites(knot)}, and hold none while waiting for "
            "a thread.",
        )
    actor = hold.actor
    where = f" ({place(actor.frames[actor.shape.site])})" if actor.shape.site is not None else ""
    held = (
        "which it already holds" if hold.frame is not None else "which no other thread can release"
    )
    fix = f"release the lock before {actor.site} takes it again, or make it an RLock."
    if actor.shape.find("callback", end=hold.frame) is not None:
        fix = f"take no lock in a finaliser or callback: have {actor.site} queue its work instead."
    elif knot.process.forked:
        fix += " If it was held when this process was forked, use the spawn start method."
    return Claim(
        f"{who(knot)} waits in {actor.site}{where}{path_back_in(hold)} for "
        f"{lock_name(actor)}, {held}.",
        fix,
        REENTRY,
    )


RULE = Rule("python-lock", Tier.POOL_AND_PYTHON, __doc__, EXAMPLE, explain)
