"""Tasks or futures wait for each other, directly or through their locks.

Two tasks await each other, take two `asyncio.Lock`s in opposite orders, or one awaits a task while
it holds a lock that this task needs. An `asyncio.Lock` is not re-entrant either. The event loop
stays idle and answers other requests, so from outside the program looks healthy.

Give the locks one order, and hold none while you await a task. Where results depend on each other,
compute the shared part first and pass it to both.
"""

from triage.explain.case import Case, path_back_in
from triage.explain.fix import Fix
from triage.explain.lock_fixes import for_lock_order, for_reentry, for_wait_under_lock
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "Python": """
        base = await load_base()   # what both needed from each other
        prices, stock = await asyncio.gather(load_prices(base), load_stock(base))
    """,
}
OF_THREADS: Examples = {
    "Python": """
        base = load_base()   # what both needed from each other
        prices, stock = pool.submit(load_prices, base), pool.submit(load_stock, base)
    """,
}
IN_ORDER: Examples = {
    "Python": """
        first, second = sorted((one.lock, other.lock), key=id)   # this order everywhere
        async with first, second:
            ...
    """,
}
INNER: Examples = {
    "Python": """
        async with ${lock:self.lock}:
            await ${site:count}_locked(...)   # the body of ${site:count}(), without its lock
    """,
}
OUTSIDE: Examples = {
    "Python": """
        async with ${lock:lock}:
            update()
        await other_task   # outside the lock
    """,
}


def explain(case: Case) -> Claim | None:
    has_tasks = any(actor.thread.task for actor in case.actors)
    of_futures = case.kinds == {"future"} and all(clue.is_fact for clue in case.clues)
    joins_queue = any(a.awaited and a.awaited.ended_by == "task_done" for a in case.objects)
    is_one_signal = case.signalled and not of_futures
    if (
        case.at_free_lock
        or not (has_tasks or of_futures)
        or is_one_signal
        or (joins_queue and not case.kinds & LOCKS)
    ):
        return None
    if (hold := case.self_held) and case.kinds <= LOCKS:
        taken = (
            ""
            if hold.frame is None or case.taker(hold) == case.site()
            else f", from {case.taker(hold)}"
        )
        summary = (
            f"{case.who()} waits in {case.site()}{path_back_in(hold)} for {case.wanted()}, which "
            f"it {case.may('holds')} already{taken}."
        )
        return for_reentry(case, hold, summary, INNER)
    if case.kinds <= LOCKS:
        summary = f"{case.cycle()}: each {case.may('holds')} a lock that another wants."
        return for_lock_order(case, summary, IN_ORDER)
    summary = f"{case.cycle()}: none {case.may('gets')} to finish."
    if waiter := case.waiter_of(*LOCKS):
        return for_wait_under_lock(case, waiter, summary, OUTSIDE)
    return Claim(
        summary,
        Fix(
            "take out a wait in {sites}: do what both need first, and pass it to them.",
            sites=case.sites(),
        ),
        EXAMPLES if has_tasks else OF_THREADS,
    )


RULE = Rule("task-cycle", __doc__, EXAMPLES, explain)
