"""Free-threaded CPython pauses the world while a thread blocks in native code.

Without the GIL, garbage collection and `fork` first wait for every attached thread to pause. A
thread that blocks natively without detaching never does, and what it waits for may belong to a
thread that has already paused.

Detach around blocking calls, just as you would release the GIL, or use `PyMutex`, which detaches.
"""

from triage.analysis.graph import Knot
from triage.analysis.groups import doing
from triage.rules.phrases import who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    Py_BEGIN_ALLOW_THREADS   // detaches, also in a free-threaded build
    pthread_mutex_lock(&mutex);
    Py_END_ALLOW_THREADS
"""


def explain(knot: Knot) -> Claim | None:
    if (stopper := knot.waiter_of("stop-world")) is None:
        return None
    blocked = knot.holder_of(stopper).actor
    return Claim(
        f"{who(knot, stopper)} stops the world, but {who(knot, blocked)} {doing(blocked)} in "
        f"{blocked.site} without detaching, so it never pauses.",
        f"detach (Py_BEGIN_ALLOW_THREADS) around the blocking call in {blocked.site}.",
    )


RULE = Rule("stop-the-world", Tier.INTERPRETER, __doc__, EXAMPLE, explain)
