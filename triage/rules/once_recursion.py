"""`pthread_once` or `std::call_once` is entered from its own callback.

The flag stays "in progress" until the callback returns, so a nested call waits for itself.

Have the callback use inner functions that skip the once.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, Knot, WaitGraph
from triage.model import Confidence
from triage.rules.phrases import path_back_in
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    static void init(void) { alias = find_unchecked("latin-1"); }
    int find(const char *name) { pthread_once(&once, init); return find_unchecked(name); }
"""


def explain(knot: Knot) -> Claim | None:
    if (hold := knot.self_held) is None or knot.kinds != {"once"}:
        return None
    return _claim(hold.actor, path_back_in(hold), None)


def search(graph: WaitGraph) -> Iterator[Claim]:
    """Without libc's symbols, all that shows is one call into libc, made twice."""
    for actor in graph.one_of_each():
        if actor.kind in ("unknown", "futex") and actor.shape.site == 1 and not actor.moving:
            call = actor.frames[1].address
            for index in actor.shape.own[2:]:
                under_libc = "libc" in actor.shape.meanings[index - 1].roles
                if call and under_libc and actor.frames[index].address == call:
                    yield _claim(actor, "", "possible")
                    break


def _claim(actor: Actor, path: str, confidence: Confidence | None) -> Claim:
    return Claim(
        f"{actor.site} is re-entered{path} from its own once callback, and waits for it to finish.",
        f"have the callback use a version of {actor.site} that skips the once.",
        actors=[actor],
        confidence=confidence,
    )


RULE = Rule("once-recursion", Tier.INITIALISER, __doc__, EXAMPLE, explain, search)
