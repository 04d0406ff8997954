"""One end of a pipe waits for the other, which is blocked on their pipe.

A pipe holds 64 KiB. A parent that waits for its child before reading, or reads one stream while
the child fills another, stops them both. A reader also waits for ever if it keeps a write end open.

Drain every pipe before waiting, and close the ends that you do not use.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import cycle
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    out, err = child.communicate()   # reads both pipes, then waits
"""


def explain(knot: Knot) -> Claim | None:
    if writer := knot.waiter_of("pipe-write"):
        other = knot.holder_of(writer).actor
        fix = f"read the pipe to its end before {other.site} blocks, or read it on another thread."
    elif reader := knot.waiter_of("pipe-read"):
        fix = f"flush and close every write end of the pipe before {reader.site} reads it."
    else:
        return None
    return Claim(f"{cycle(knot)}.", fix)


RULE = Rule("pipe-deadlock", Tier.PLAIN, __doc__, EXAMPLE, explain)
