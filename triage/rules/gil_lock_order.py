"""The GIL's holder wants a lock whose owner wants the GIL.

The GIL is a lock like any other. One thread calls from Python into code that takes a mutex, and
another calls back into Python with that mutex held.

Always take them in one order: release the GIL before blocking on the mutex.
"""

from triage.explain.case import Case
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "C++": """
        std::unique_lock lock(mutex, std::try_to_lock);
        if (!lock) { py::gil_scoped_release release; lock.lock(); }
    """,
    "C": """
        Py_BEGIN_ALLOW_THREADS
        pthread_mutex_lock(&mutex);
        Py_END_ALLOW_THREADS
    """,
    "Rust": """
        let guard = mutex.lock_py_attached(py).unwrap();   // pyo3::sync::MutexExt
    """,
}


def explain(case: Case) -> Claim | None:
    waiter = case.waiter_of("gil")
    if waiter is None or (holder := case.holder_for(waiter)).kind not in LOCKS:
        return None
    owner = case.holder_for(holder)
    if owner.kind == "gil":
        waiter = owner
    owner_waits = "waits" if owner is waiter else f"is behind {case.who(waiter)}, which waits"
    return Claim(
        f"{case.who(holder)} {case.may('holds')} the GIL and waits for {case.wanted(holder)} in "
        f"{case.site(holder)}, while its {'' if case.sure else 'likeliest '}owner, "
        f"{case.who(owner)}, {owner_waits} for the GIL in {case.site(waiter)}.",
        f"release the GIL before {case.site(holder)} blocks on {case.wanted(holder)}.",
        editing=holder,
    )


RULE = Rule("gil-lock-order", __doc__, EXAMPLES, explain)
