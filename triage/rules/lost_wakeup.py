"""A thread waits without a timeout, and nobody is left to signal.

The signal came before the wait, or its sender has gone. A dump cannot rule out a signal handler or
another process, so from a dump this is at most `possible`. While a timer or a loop can still run,
the same wait is an `unanswered-wait` lead.

Keep the state in a variable under the mutex, and wait in a loop that tests it.
"""

from triage.kinds import TRAITS
from triage.rules.case import Case
from triage.rules.rule import KNOTS, Claim, Examples, Rule, Tier

EXAMPLES: Examples = {
    "C++": """
        { std::lock_guard lock(mutex); ready = true; } changed.notify_one();
        changed.wait(lock, [] { return ready; });   // returns at once if it came late
    """,
    "C": """
        pthread_mutex_lock(&mutex);
        while (!ready) pthread_cond_wait(&changed, &mutex);   // skipped if it came late
    """,
    "Rust": """
        let guard = changed.wait_while(guard, |state| !state.ready).unwrap();
    """,
    "Python": """
        with changed:
            changed.wait_for(lambda: ready)   # returns at once if it came late
    """,
}


def explain(case: Case) -> Claim | None:
    only_signals = all(TRAITS[kind].signalled or kind == "join" for kind in case.kinds)
    if case.outcome.shape == "cycle" and not only_signals:
        return None
    first = min(case.actors, key=lambda actor: (actor.kind == "join", actor.idle))
    return Claim(
        f"{case.at(first)}, and {'no thread is' if case.sure else 'there may be no thread'} left "
        "to wake it.",
        f"signal on every path that changes the state which {case.site(first)} waits for. With a "
        "bare condition, also test that state in a loop around the wait.",
        editing=first,
    )


RULE = Rule("lost-wakeup", Tier.FALLBACK, __doc__, EXAMPLES, explain, KNOTS)
