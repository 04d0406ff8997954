"""The GIL's holder wants a lock whose owner wants the GIL.

The GIL is a lock like any other. One thread calls from Python into code that takes a mutex, and
another calls back into Python with that mutex held.

Always take them in one order: release the GIL before blocking on the mutex.
"""

from triage.analysis.graph import Knot
from triage.analysis.shape import LOCKS
from triage.rules.phrases import lock_name, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    std::unique_lock lock(mutex, std::try_to_lock);
    if (!lock) { py::gil_scoped_release release; lock.lock(); }
"""


def explain(knot: Knot) -> Claim | None:
    waiter = knot.waiter_of("gil")
    if waiter is None or (holder := knot.holder_of(waiter).actor).kind not in LOCKS:
        return None
    owner = knot.holder_of(holder).actor
    owner_waits = "waits" if owner is waiter else f"is behind {who(knot, waiter)}, which waits"
    return Claim(
        f"{who(knot, holder)} holds the GIL and waits for {lock_name(holder)} in {holder.site}, "
        f"while its owner, {who(knot, owner)}, {owner_waits} for the GIL in {waiter.site}.",
        f"release the GIL before {holder.site} blocks on {lock_name(holder)}, or unlock it before "
        f"{waiter.site} takes the GIL.",
    )


RULE = Rule("gil-lock-order", Tier.INTERPRETER, __doc__, EXAMPLE, explain)
