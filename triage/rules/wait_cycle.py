"""Threads are stuck on each other in a way that no other rule names.

Each thread in the cycle waits for something that only another one can provide.

Break any one link: release what is held before waiting, or give the wait a timeout.
"""

from triage.explain.case import Case
from triage.explain.examples import WAIT_OUTSIDE_THE_LOCK
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Rule


def explain(case: Case) -> Claim:
    return Claim(
        f"threads {case.may('wait')} for each other: {case.cycle()}.",
        Fix("break one link: hold nothing while waiting in {sites}.", sites=case.sites()),
    )


RULE = Rule("wait-cycle", __doc__, WAIT_OUTSIDE_THE_LOCK, explain)
