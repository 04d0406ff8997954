"""A thread died of a fatal signal or an abort that no other rule explains.

A crashed process can look hung: its handler may wait for a debugger, and the other threads queue
for locks or the GIL that the dead one holds.

Start from the crashing frame. A sanitizer finds memory errors where they happen.
"""

from triage.explain import crashes
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        cc -g -fsanitize=address,undefined ...
    """,
    "Rust": """
        RUST_BACKTRACE=1 ./program
    """,
    "Python": """
        PYTHONMALLOC=debug python -X faulthandler ...
    """,
}


def explain(case: Case) -> Claim | None:
    actor, crash = case.first, case.outcome.crash
    if crash is None:
        return None
    index = crashes.site(actor, crash)
    site = case.place(actor, index)
    where = "code that the dump does not name" if index is None else site
    return Claim(
        f"{case.who()} {case.may('died')} of {crash.cause} in {where}.",
        Fix("debug the crash in {site}; a checked run will show where it begins.", site=site),
    )


RULE = Rule("crash", __doc__, EXAMPLES, explain, ("crash",))
