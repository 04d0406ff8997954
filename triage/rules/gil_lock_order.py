"""The GIL's holder wants a lock whose owner wants the GIL.

The GIL is a lock like any other. One thread calls from Python into code that takes a mutex, and
another calls back into Python with that mutex held.

Always take them in one order: release the GIL before blocking on the mutex.
"""

from dataclasses import replace

from triage.explain import parts
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.gil import in_binding, releasing_the_gil
from triage.explain.places import language_of
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "C++": """
        std::unique_lock lock(${lock:mutex}, std::try_to_lock);
        if (!lock) { py::gil_scoped_release release; lock.lock(); }
    """,
    "C": """
        Py_BEGIN_ALLOW_THREADS
        pthread_mutex_lock(&${lock:mutex});
        Py_END_ALLOW_THREADS
    """,
    "Rust": """
        let guard = ${lock:mutex}.lock_py_attached(py).unwrap();   // pyo3::sync::MutexExt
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
    caller = parts.border_beneath_callback(owner)
    taker = case.site(owner) if caller is None else case.place(owner, caller)
    under = "" if caller is None or owner is not waiter else f", under {taker}"
    summary = (
        f"{case.who(holder)} {case.may('holds')} the GIL and waits for {case.wanted(holder)} in "
        f"{in_binding(case, holder)}, while its {'' if case.sure else 'likeliest '}owner, "
        f"{case.who(owner)}, {owner_waits} for the GIL in {case.site(waiter)}{under}."
    )
    if caller is not None and owner.stack.find("collector", end=caller) is not None:
        fix = Fix(
            "keep the garbage collector off while {taker} holds {lock}, since a finaliser can "
            "give up the GIL.",
            taker=taker,
            lock=case.wanted(holder),
        )
        meanwhile = Fix(
            "call gc.disable() around the call in {user}.",
            user=case.place(owner, parts.users_call(case.graph, owner, caller)),
        )
        return Claim(summary, fix.blaming(taker, meanwhile), "")
    users = [
        case.users_call(holder),
        case.place(owner, parts.users_call(case.graph, owner, caller or 0)),
    ]
    meanwhile = Fix(
        "hold one threading.Lock of your own around the calls in {users}.",
        users=list(dict.fromkeys(users)),
    )
    claim = releasing_the_gil(
        case, holder, summary, f"while it waits for {case.wanted(holder)}", meanwhile=meanwhile
    )
    # These show the lock itself, for a binding that takes it. The one in C++ is pybind11's.
    has_example = language_of(holder) in ("C", "Rust") or holder.stack.has("pybind11")
    is_shown = has_example and case.binding(holder) == case.site(holder)
    return replace(claim, examples=EXAMPLES) if is_shown else claim


RULE = Rule("gil-lock-order", __doc__, EXAMPLES, explain)
