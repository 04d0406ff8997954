"""A signal or crash handler takes a lock that the interrupted code holds.

A handler runs on top of whatever its thread was doing. If that code held a lock, as `malloc`,
`localtime` and most loggers do, it cannot release it until the handler returns. When the handler
is a crash reporter, the hang hides the crash, which is then reported as a second finding.

Call only async-signal-safe functions in a handler: set a flag or write to a pipe, and do the work
elsewhere.
"""

from triage.analysis.crashes import crash_of
from triage.analysis.graph import Knot
from triage.rules.phrases import lock_name, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    static volatile sig_atomic_t pending;
    void on_signal(int) { pending = 1; }   // the main loop does the work
"""


def explain(knot: Knot) -> Claim | None:
    hold, actor = knot.self_held, knot.actors[0]
    signal = actor.shape.signal_frame
    if hold is None or signal is None or not actor.blocked_on_lock:
        return None
    if hold.frame is not None and hold.frame < signal:
        return None  # the handler took the lock itself
    handler = actor.name_at(actor.shape.own_inside(signal))
    interrupted = actor.name_at(
        hold.frame or next((i for i in actor.shape.own if i > signal), None)
    )
    fix = f"make {handler} async-signal-safe: set a flag or write to a pipe, and take no lock."
    if crash_of(actor):
        fix = f"fix the crash beneath {handler}, and keep that handler from allocating or locking."
    return Claim(
        f"the signal handler {handler} waits for {lock_name(actor)}, which {who(knot)} held in "
        f"{interrupted} when the signal came.",
        fix,
    )


RULE = Rule("signal-reentry", Tier.SIGNAL, __doc__, EXAMPLE, explain)
