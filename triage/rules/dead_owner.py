"""A lock's owner has exited.

A thread returned early, was cancelled or called `pthread_exit` with a mutex locked. Only a live
process or a core shows this; in a dump it looks like any other lone waiter.

Unlock on every path, with a guard object or a cleanup handler.
"""

from triage.kinds import LOCKS
from triage.rules.case import Case
from triage.rules.rule import Claim, Examples, Rule, Tier

EXAMPLES: Examples = {
    "C++": """
        std::lock_guard lock(mutex);   // released by every return and exception
        if (sessions.empty()) return;
    """,
    "C": """
        pthread_mutex_lock(&mutex);
        int status = update_locked();   // every early return is inside this
        pthread_mutex_unlock(&mutex);
    """,
    "Rust": """
        let guard = state.lock().unwrap();
        update(&guard);
        drop(guard);   // never forgotten, leaked or stored
    """,
    "Python": """
        with lock:   # released by every return and exception
            update()
    """,
}


def explain(case: Case) -> Claim | None:
    if not case.kinds <= LOCKS:
        return None
    fate = "whose owner exited without unlocking it"
    if case.absence != "exited":
        fate = f"and no thread is left that {'could' if case.sure else 'may'} unlock it"
    return Claim(
        f"{case.crowd('wait')} in {case.site()} for {case.wanted()}, {fate}.",
        f"unlock {case.wanted()} on every path, in each function that takes it as {case.site()} "
        "does.",
    )


RULE = Rule("dead-owner", Tier.PLAIN, __doc__, EXAMPLES, explain, ("orphan",))
