"""Threads are stuck on each other in a way that no other rule names.

Each thread in the cycle waits for something that only another one can provide.

Break any one link: release what is held before waiting, or give the wait a timeout.
"""

from triage.rules.case import Case
from triage.rules.rule import Claim, Examples, Rule, Tier

EXAMPLES: Examples = {
    "C++": """
        { std::lock_guard lock(mutex); update(); }
        wait_for_worker();   // outside the lock
    """,
    "C": """
        pthread_mutex_unlock(&mutex);
        wait_for_worker();   // outside the lock
    """,
    "Rust": """
        drop(guard);
        wait_for_worker();   // outside the lock
    """,
    "Python": """
        with lock:
            update()
        wait_for_worker()   # outside the lock
    """,
}


def explain(case: Case) -> Claim:
    return Claim(
        f"threads {case.may('wait')} for each other: {case.cycle()}.",
        f"break one link: hold nothing while waiting in {case.sites()}.",
    )


RULE = Rule("wait-cycle", Tier.FALLBACK, __doc__, EXAMPLES, explain)
