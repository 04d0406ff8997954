"""Threads join each other, or one joins itself.

glibc refuses the simplest cases with `EDEADLK`, but not a ring of three. A thread often comes to
join itself by dropping the last reference to the object that owns it.

Let one owner, outside the ring, join them all.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.names import listed

EXAMPLES: Examples = {
    "C++": """
        for (auto& stage : stages) stage.request_stop();
        for (auto& stage : stages) stage.join();   // by their owner only
    """,
    "C": """
        for (int i = 0; i < count; i++) pthread_join(stages[i], NULL);   // by their owner only
    """,
    "Rust": """
        for stage in stages { stage.join().unwrap(); }   // by their owner only
    """,
    "Python": """
        for stage in stages:
            stage.join()   # by their owner only
    """,
}


def explain(case: Case) -> Claim | None:
    if case.kinds != {"join"}:
        return None
    what = f"{case.threads()} {case.may('join')} each other"
    if case.self_held:
        what = f"{case.who()} {case.may('joins')} itself"
    return Claim(
        f"{what}, in {listed(case.sites())}.",
        Fix(
            "take the joins out of {sites}, and have one owner join these threads.",
            sites=case.sites(),
        ),
    )


RULE = Rule("join-cycle", __doc__, EXAMPLES, explain)
