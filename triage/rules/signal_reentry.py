"""A signal or crash handler takes a lock that the interrupted code holds.

A handler runs on top of whatever its thread was doing. If that code held a lock, as `malloc`,
`localtime` and most loggers do, it cannot release it until the handler returns. When the handler
is a crash reporter, the hang hides the crash, which is then reported as a second finding.

Call only async-signal-safe functions in a handler: set a flag or write to a pipe, and do the work
elsewhere.
"""

from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "C": """
        static volatile sig_atomic_t pending;
        void on_signal(int number) { pending = 1; }   // the main loop does the work
    """,
    "Python": """
        def on_signal(number, frame):
            requests.put(number)   # a queue.SimpleQueue; the main loop or a thread does the work
    """,
}


def explain(case: Case) -> Claim | None:
    hold, actor = case.self_held, case.first
    signal = actor.stack.signal_frame
    if hold is None or signal is None or actor.kind not in LOCKS:
        return None
    if hold.frame is not None and hold.frame < signal:
        return None  # the handler took the lock itself
    handler = case.place(actor, actor.stack.own_inside(signal))
    beneath = [index for index in actor.stack.own if index > signal]
    taken = hold.frame if hold.frame in beneath else next(iter(beneath), None)
    interrupted = "" if taken is None else f" in {phrases.function(actor, taken)}"
    summary = (
        f"the signal handler {handler} waits for {case.wanted()}, which {case.who()} "
        f"{case.may('held')}{interrupted} when the signal came."
    )
    fix = Fix(
        "make {handler} async-signal-safe: set a flag or write to a pipe, and take no lock.",
        handler=handler,
    )
    meanwhile = Fix("do not have it install that handler, or use another signal.")
    return Claim(summary, fix.blaming(handler, meanwhile))


RULE = Rule("signal-reentry", __doc__, EXAMPLES, explain)
