"""A thread died of a fatal signal or an abort that no other rule explains.

A crashed process can look hung: its handler may wait for a debugger, and the other threads queue
for locks or the GIL that the dead one holds.

Start from the crashing frame. A sanitizer finds memory errors where they happen.
"""

from collections.abc import Iterator

from triage.analysis.crashes import crash_of
from triage.analysis.graph import WaitGraph
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    cc -g -fsanitize=address,undefined ...
"""


def search(graph: WaitGraph) -> Iterator[Claim]:
    for actors in graph.kinds:
        for actor in actors:
            if crash := crash_of(actor):
                own = (
                    index
                    for index in actor.shape.own
                    if index >= crash.frame and actor.frames[index].function
                )
                site = actor.name_at(next(own, crash.frame if actor.frames else None))
                yield Claim(
                    f"{graph.label(actor)} died of {crash.cause} in {site}.",
                    f"debug the crash in {site}; a sanitizer build will show memory errors.",
                    actors=[actor],
                    severity="crash",
                    confidence=crash.confidence,
                )


RULE = Rule("crash", Tier.FALLBACK, __doc__, EXAMPLE, search=search)
