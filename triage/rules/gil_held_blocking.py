"""Hazard: a blocking call is made with the GIL held, though nobody is stuck on it yet.

Every other Python thread stands still for as long as the call takes, and it becomes a deadlock on
the day that the awaited thread needs the GIL. PyTorch asserts against this in a few places, and
`triage run --audit-gil` finds it in any library.

Release the GIL around the call.
"""

from triage.explain.case import Case
from triage.explain.examples import RELEASE_THE_GIL
from triage.explain.fix import Fix
from triage.explain.gil import in_binding, releasing_the_gil
from triage.explain.rule import Claim, Rule
from triage.names import counted


def explain(case: Case) -> Claim:
    if not case.actors:
        return Claim(
            "the log reports a blocking operation that was started with the GIL held.",
            Fix("release the GIL before the call that raised this assertion."),
            evidence=[f"Read: the log says “{case.messages('gil-assertion')[0]}”"],
        )
    hits = case.first.thread.hits
    subject = "native code" if hits else case.who()
    held = "with the GIL held" if case.sure else "and may hold the GIL"
    times = f" ({counted(hits, 'time')})" if hits else ""
    summary = f"{subject} {case.doing()} in {in_binding(case, case.first)} {held}{times}."
    return releasing_the_gil(case, case.first, summary, "around that call")


RULE = Rule("gil-held-blocking", __doc__, RELEASE_THE_GIL, explain, ("gil-held",))
