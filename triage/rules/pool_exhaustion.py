"""Every permit, buffer or connection is leaked, or held by an actor that waits for another.

A handler takes one from a pool and calls code that takes a second. With as many handlers as
permits, none can finish. An error path that does not give its permit back drains the pool more
slowly, to the same end.

Take one and pass it down, and give it back on every path.
"""

from dataclasses import replace

from triage.analysis.actors import Actor
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import KNOTS, Claim, Examples, Rule

_MOST_BORROWERS = 6
EXAMPLES: Examples = {
    "C++": """
        Lease connection(pool);       // taken once, and given back by its destructor
        run_one_query(connection);    // passed down, not taken again
    """,
    "C": """
        struct connection *c = pool_get();
        int status = run_one_query(c);   // passed down, not taken again
        pool_put(c);                     // on every path
    """,
    "Rust": """
        let connection = pool.get();    // taken once, and given back when dropped
        run_one_query(&connection);     // passed down, not taken again
    """,
    "Python": """
        with pool.lease() as connection:   # given back on every path
            run_one_query(connection)      # passed down, not taken again
    """,
}


GIVE_BACK: Examples = {
    "Python": """
        with slots:   # or `async with`, or try/finally: given back on every path
            download(url)
    """,
}


def _of_object(case: Case, waiter: Actor) -> Claim:
    on_pool = (clue for clue in case.clues if clue.resource is case.graph.waits.get(waiter))
    if hold := next((clue for clue in on_pool if clue.actor), None):
        taker = case.taker(hold)
        return Claim(
            f"{case.wait(waiter)}, and all of them {case.may('are')} held in {taker}, which waits "
            "for that.",
            Fix(
                "take one for the whole of {taker} and pass it down, or give it back before "
                "the wait.",
                taker=taker,
            ),
        )
    return Claim(
        f"{case.wait(waiter)}, and all of them {case.may('are')} leaked, or held by a caller that "
        "wants a second.",
        Fix(
            "give back each one that {waiter} takes, on every path, and hold only one at a time.",
            waiter=case.site(waiter),
        ),
        "" if waiter.stack.statement.action == "with" else GIVE_BACK,
    )


def _borrowers(case: Case, waiter: Actor) -> list[str]:
    """Says who has each of a pool's connections, and what they do meanwhile."""
    pool = waiter.awaited
    if pool is None or pool.capacity is None:
        return []
    holds = (clue for clue in case.graph.candidates[case.graph.waits[waiter]] if clue.use)
    lines = [
        f"Inferred: {case.who(hold.actor)} has one, from {case.taker(hold)}, and "
        f"{case.doing(hold.actor)} in {case.users_call(hold.actor)}."
        for hold in holds
        if hold.actor and hold not in case.clues
    ]
    if missing := max(pool.capacity - pool.borrowed, 0):
        lines.insert(
            0,
            f"Read: {missing} of the pool's {pool.capacity} are lent, but to no `with` block that "
            "is running.",
        )
    return lines[:_MOST_BORROWERS]


def explain(case: Case) -> Claim | None:
    at_pool = (actor for actor in case.actors if actor.awaited and actor.awaited.capacity)
    if (waiter := next(at_pool, None)) and case.kinds <= {"permit", "task", "future"}:
        return replace(_of_object(case, waiter), evidence=_borrowers(case, waiter))
    if (waiter := case.signalled) and waiter.kind in ("permit", "semaphore"):
        if case.at_free_lock:
            return None
        return _of_object(case, waiter)
    if case.outcome.shape == "orphan":
        return None
    if not case.with_relation("permit") or not case.kinds <= {"permit", "semaphore"}:
        return None
    caller = next(iter(case.first.stack.work[1:]), None)
    return Claim(
        f"{case.crowd('wait')} in {case.site()} for a permit, and every permit {case.may('is')} "
        "leaked, or held by a thread that waits for another.",
        Fix(
            "take one permit for the whole of {caller} and pass it down, and give it back "
            "on every path.",
            caller=case.place(case.first, caller or case.first.stack.place),
        ),
    )


RULE = Rule("pool-exhaustion", __doc__, EXAMPLES, explain, KNOTS)
