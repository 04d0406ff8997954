"""The parent hangs in a fork handler.

Libraries register handlers that `fork` runs first, to take their locks or stop their thread pools.
If the lock or the pool is in use by a thread that cannot finish, `fork` never returns. Python's
`subprocess` and `multiprocessing` can both get here.

Start children without `fork`, or fork only while that library is not in use.
"""

from collections.abc import Iterator

from triage.analysis.graph import Actor, Knot, WaitGraph
from triage.analysis.groups import doing
from triage.model import Confidence
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    posix_spawn(&pid, path, NULL, NULL, argv, environ);   // runs no fork handlers
    multiprocessing.set_start_method("spawn")             # Python
"""


def explain(knot: Knot) -> Claim | None:
    forking = next((actor for actor in knot.actors if _handler(actor) is not None), None)
    return _claim(knot.graph, forking, [], None) if forking else None


def search(graph: WaitGraph) -> Iterator[Claim]:
    for actor in graph.one_of_each():
        known = actor.wants and any(h.confidence != "possible" for h in actor.wants.holds)
        if not (actor.active or known) and _handler(actor) is not None:
            yield _claim(graph, actor, [actor], "possible")


def _handler(actor: Actor) -> int | None:
    fork = actor.shape.find("fork-handler")
    return None if fork is None else actor.shape.own_inside(fork)


def _claim(graph: WaitGraph, actor: Actor, actors: list[Actor], sure: Confidence | None) -> Claim:
    handler = actor.name_at(_handler(actor))
    return Claim(
        f"{graph.label(actor)} {doing(actor)} in the fork handler {handler}, so fork never "
        "returns.",
        f"start the child with posix_spawn or the spawn method, or fork only while what {handler} "
        "waits for is not in use.",
        actors=actors,
        confidence=sure,
    )


RULE = Rule("atfork-handler", Tier.FORK_AND_EXIT, __doc__, EXAMPLE, explain, search)
