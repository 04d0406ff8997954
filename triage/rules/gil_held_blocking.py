"""Hazard: a blocking call is made with the GIL held, though nobody is stuck on it yet.

Every other Python thread stands still for as long as the call takes, and it becomes a deadlock on
the day that the awaited thread needs the GIL. PyTorch asserts against this in a few places, and
`triage run --audit-gil` finds it in any library.

Release the GIL around the call.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, WaitGraph
from triage.analysis.groups import doing
from triage.model import Confidence
from triage.names import counted
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    {
        py::gil_scoped_release release;
        future.wait();
    }
"""
_BLOCKING = {
    "join",
    "condition",
    "future",
    "semaphore",
    "barrier",
    "mutex",
    "read-lock",
    "write-lock",
    "device",
    "sleep",
    "io",
}


def search(graph: WaitGraph) -> Iterator[Claim]:
    for line in graph.messages("gil-assertion")[:1]:
        yield Claim(
            "the log reports a blocking operation that was started with the GIL held.",
            "release the GIL before the call that raised this assertion.",
            severity="hazard",
            confidence="proven",
            evidence=[f"Read: the log says “{line}”"],
        )
    for actors in graph.kinds:
        for actor in actors:
            if (
                actor.kind in _BLOCKING
                and (confidence := _holds_gil(actor))
                and actor not in graph.stuck
            ):
                hits = actor.thread.hits
                subject = "native code" if hits else graph.label(actor)
                yield Claim(
                    f"{subject} {doing(actor)} in {actor.site} with the GIL held"
                    + (f" ({counted(hits, 'time')})." if hits else "."),
                    f"release the GIL around that call in {actor.site}.",
                    actors=[actor],
                    severity="hazard",
                    confidence=confidence,
                    count=hits or 1,
                )


def _holds_gil(actor: Actor) -> Confidence | None:
    if actor.thread.gil == "holds":
        reading = actor.thread.reading
        return "proven" if reading is None or reading.steady else None
    if actor.holds and (hold := actor.hold_on("gil")):
        return "likely" if hold.confidence != "possible" else None
    return "possible" if actor.shape.frees_object and not actor.thread.reading else None


RULE = Rule("gil-held-blocking", Tier.INTERPRETER, __doc__, EXAMPLE, search=search)
