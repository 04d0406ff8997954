"""Free-threaded CPython pauses the world while a thread blocks in native code.

Without the GIL, garbage collection and `fork` first wait for every attached thread to pause. A
thread that blocks natively without detaching never does, and what it waits for may belong to a
thread that has already paused.

Detach around blocking calls, just as you would release the GIL, or use `PyMutex`, which detaches.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        Py_BEGIN_ALLOW_THREADS   // detaches, also in a free-threaded build
        pthread_mutex_lock(&mutex);
        Py_END_ALLOW_THREADS
    """,
    "Rust": """
        let guard = mutex.lock_py_attached(py).unwrap();   // detaches while it waits
    """,
}


def explain(case: Case) -> Claim | None:
    if (stopper := case.waiter_of("stop-world")) is None:
        return None
    blocked = case.holder_for(stopper)
    return Claim(
        f"{case.who(stopper)} stops the world, but {case.at(blocked)} and "
        f"{'has not' if case.sure else 'may not have'} detached, so it never pauses.",
        Fix(
            "detach around the blocking call in {blocked}, once on every path: if some "
            "path detaches there already, make that unconditional, since detaching twice "
            "crashes.",
            blocked=case.site(blocked),
        ),
        editing=blocked,
    )


RULE = Rule("stop-the-world", __doc__, EXAMPLES, explain)
