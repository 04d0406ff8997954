"""Lead: threads queue for a lock whose holder works, sleeps or waits for input.

They go on when the holder does, so it is no deadlock. If the holder never finishes, as in an
endless loop or a read with no timeout, the program hangs all the same. After 2.5 s the
verdict is `stalled`.

Look at what the holder does, and move the slow part out of the lock.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.gil import releasing_the_gil
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS
from triage.rules.static_init_cycle import EARLY

EXAMPLES: Examples = {
    "C++": """
        auto fresh = ${slow:fetch}(...);   // the slow part, with nothing held
        std::lock_guard lock(${lock:mutex});
        table = std::move(fresh);
    """,
    "C": """
        struct table *fresh = ${slow:fetch}(...);   // the slow part, with nothing held
        pthread_mutex_lock(&${lock:mutex});
        table = fresh;
        pthread_mutex_unlock(&${lock:mutex});
    """,
    "Rust": """
        let fresh = ${slow:fetch}(...);   // the slow part, with nothing held
        *table.lock().unwrap() = fresh;
    """,
    "Python": """
        fresh = ${slow:fetch}(...)   # the slow part, with nothing held
        with ${lock:lock}:
            table = fresh
    """,
}


def explain(case: Case) -> Claim:
    holder, waiter = case.first, case.outcome.resources[0].first
    lock, site = case.wanted(waiter), case.site(holder)
    seen = f"{case.crowd('wait', waiter)} for {lock} in {case.site(waiter)}"
    behind = ", behind" if case.sure else "; the holder may be"
    summary = f"{seen}{behind} {case.who()}, which {case.doing()} in {case.located(holder)}."
    if waiter.kind in ("guard", "once"):
        return Claim(
            summary,
            Fix("call {waiter} once before threads start.", waiter=case.site(waiter)),
            EARLY,
        )
    if waiter.kind not in LOCKS:
        return releasing_the_gil(case, holder, summary, "around the slow part")
    if (hold := case.clues[0]).use and (slow := case.callee(hold)):
        return Claim(
            summary,
            Fix(
                "in {taker}, call {slow} without holding {lock}.",
                taker=case.taker(hold),
                slow=slow,
                lock=lock,
            ),
        )
    return Claim(
        summary, Fix("do the slow part of {site} without holding {lock}.", site=site, lock=lock)
    )


RULE = Rule("slow-holder", __doc__, EXAMPLES, explain, ("contention",))
