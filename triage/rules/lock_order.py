"""Two or more threads each hold a lock that the next one wants.

It takes one path that locks A then B, another that locks B then A, and bad timing.

Give the locks one order, or take them together.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.lock_fixes import for_lock_order
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS
from triage.names import listed

EXAMPLES: Examples = {
    "C++": """
        std::scoped_lock both(from.mutex, to.mutex);   // takes them together
    """,
    "C": """
        pthread_mutex_lock(a < b ? a : b);   // the lower address first, everywhere
        pthread_mutex_lock(a < b ? b : a);
    """,
    "Rust": """
        let stock = stock.lock().unwrap();   // this order everywhere
        let orders = orders.lock().unwrap();
    """,
    "Python": """
        with seats_lock, payments_lock:   # this order everywhere
            ...
    """,
}


def _of_past_run(case: Case) -> Claim:
    orders = [
        f"{case.site(actor)} took {order.lock} while it held {order.holding}"
        for actor in case.actors
        if (order := actor.thread.acquisition)
    ]
    return Claim(
        f"{listed(orders)}. Threads that do so at the same time will deadlock.",
        Fix("take these locks in one order in {sites}, or take them together.", sites=case.sites()),
        evidence=["Read: ThreadSanitizer saw each order. The run need not have hung."],
    )


def explain(case: Case) -> Claim | None:
    if case.outcome.shape == "inversion":
        return _of_past_run(case)
    is_one_lock = len(case.outcome.resources) == 1 and case.outcome.resources[0].address
    if len(case.actors) < 2 or is_one_lock or not case.kinds <= LOCKS:
        return None
    summary = f"{case.cycle()}: each {case.may('holds')} a lock that another wants"
    takers = case.takers()
    if set(takers) != set(case.sites()) and all(taker.is_known for taker in takers):
        summary += f", taken in {listed(takers)}"
    return for_lock_order(case, f"{summary}.", EXAMPLES)


RULE = Rule("lock-order", __doc__, EXAMPLES, explain, ("cycle", "inversion"))
