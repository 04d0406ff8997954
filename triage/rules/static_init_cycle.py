"""A static's guard or a once-flag is in a cycle with another guard, a lock or the GIL.

The guard is a lock that the source does not show. It is held while the initialiser runs, so
whatever the initialiser waits for is ordered after it. With Python, an initialiser that calls into
the interpreter can lose the GIL to a thread that then waits for the guard with the GIL held.

Initialise such statics before threads start, or keep their initialisers from waiting.
"""

from triage.analysis.graph import Knot
from triage.analysis.groups import doing
from triage.rules.phrases import lock_name, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    int main() { fonts(); patterns(); start_threads(); }   // one thread, one order
"""
WITH_GIL = """
    PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<py::object> storage;
    return storage.call_once_and_store_result([] { return load(); }).get_stored();
"""


def explain(knot: Knot) -> Claim | None:
    waiter = knot.waiter_of("guard", "once")
    if waiter is None or len(knot.actors) < 2:
        return None
    builder = knot.holder_of(waiter).actor
    has = " holds the GIL and" if waiter.hold_on("gil") else ""
    summary = (
        f"{who(knot, waiter)}{has} waits for {lock_name(waiter)}, whose initialiser, on "
        f"{who(knot, builder)}, {doing(builder)}."
    )
    if "gil" in knot.kinds:
        fix = (
            f"in {waiter.site}, release the GIL before the guard, as "
            "gil_safe_call_once_and_store does."
        )
        return Claim(summary, fix, WITH_GIL)
    return Claim(
        summary,
        f"call {waiter.site} once before threads start, or keep its initialiser from waiting.",
    )


RULE = Rule("static-init-cycle", Tier.INITIALISER, __doc__, EXAMPLE, explain)
