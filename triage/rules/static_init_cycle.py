"""A static's guard or a once-flag is in a cycle with another guard, a lock or the GIL.

The guard is a lock that the source does not show. It is held while the initialiser runs, so
whatever the initialiser waits for is ordered after it. With Python, an initialiser that calls into
the interpreter can lose the GIL to a thread that then waits for the guard with the GIL held.

Initialise such statics before threads start. If two initialisers need each other, take the
reference out of one.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C++": """
        Fonts& fonts() { static Fonts one; return one; }   // Fonts() no longer calls patterns()
        int main() { fonts().use(patterns()); start_threads(); }
    """,
}
EARLY: Examples = {
    "C++": """
        int main() { fonts(); patterns(); start_threads(); }   // one thread, one order
    """,
    "C": """
        int main(void) { fonts(); patterns(); start_threads(); }   // one thread, one order
    """,
    "Rust": """
        fn main() { LazyLock::force(&FONTS); start_threads(); }   // one thread, one order
    """,
}
WITH_GIL: Examples = {
    "C++": """
        PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> storage;
        return storage.call_once_and_store_result([] { return load(); }).get_stored();
    """,
}


def explain(case: Case) -> Claim | None:
    waiter = case.waiter_of("guard", "once")
    if waiter is None or len(case.actors) < 2:
        return None
    builder, site = case.holder_for(waiter), case.site(waiter)
    has_gil = any(c.actor is waiter and c.resource.kind == "gil" for c in case.clues)
    summary = (
        f"{case.who(waiter)}{' holds the GIL and' * has_gil} waits for {case.wanted(waiter)}, "
        f"whose initialiser {case.may('runs')} on {case.who(builder)}, which "
        f"{case.doing(builder)}."
    )
    if "gil" in case.kinds:
        fix = Fix(
            "in {site}, release the GIL before the guard, as gil_safe_call_once_and_store does.",
            site=site,
        )
        meanwhile = Fix(
            "make the call in {user} once before threads start.", user=case.users_call(waiter)
        )
        return Claim(summary, fix.blaming(site, meanwhile), WITH_GIL)
    if case.kinds <= {"guard", "once"}:  # on one thread, the same calls would recurse
        other = case.site(builder)
        fix = Fix(
            "keep the initialiser of {site} from calling {other}, and link them afterwards.",
            site=site,
            other=other,
        )
        return Claim(summary, fix, editing=waiter)
    fix = Fix(
        "call {site} once before threads start, or keep its initialiser from waiting.", site=site
    )
    return Claim(summary, fix, EARLY, waiter)


RULE = Rule("static-init-cycle", __doc__, EXAMPLES, explain)
