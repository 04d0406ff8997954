"""A thread upgrades or retakes a reader-writer lock that it holds.

A writer waits for all readers, itself included. A second read lock is no safer: where writers are
preferred, it queues behind a writer that waits for the first.

Release the read lock before taking the write lock, then check the condition again.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import lock_name, taker, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    { std::shared_lock read(lock); if (found()) return; }
    std::unique_lock write(lock);
    if (!found()) insert();   // another writer may have come first
"""


def explain(knot: Knot) -> Claim | None:
    if not knot.kinds <= {"read-lock", "write-lock"} or not knot.holds:
        return None
    reader = knot.waiter_of("read-lock")
    one_lock_maybe = len(knot.kinds) == 2 == len(knot.actors) and not knot.resources[0].address
    if not (knot.self_held or one_lock_maybe):
        return None
    actor = reader or knot.actors[0]
    outer = taker(knot.self_held) if knot.self_held else f"a caller of {actor.site}"
    return Claim(
        f"{who(knot, actor)} asks in {actor.site} to {'read' if reader else 'write'}-lock "
        f"{lock_name(actor)}, which it holds from {outer}.",
        f"release it in {outer} before {actor.site} takes it.",
    )


RULE = Rule("rwlock-reentry", Tier.PLAIN, __doc__, EXAMPLE, explain)
