"""Decides who is stuck, by spreading progress, and finds the knots that explain it."""

from collections.abc import Callable, Iterator

from triage.analysis.graph import Actor, Knot, WaitGraph, Wanted, wanted_by
from triage.analysis.shape import LOCKS


def find_knots(graph: WaitGraph) -> None:
    graph.stuck = _stuck(graph, lambda actor: actor.timed or actor.moving)
    graph.knots = list(_knots(graph, graph.stuck))
    if any(
        w.holds and w.kind in LOCKS and any(a.timed for a in w.waiters) for w in graph.resources
    ):
        until_timeout = _stuck(graph, lambda a: a.moving or (a.timed and a.kind not in LOCKS))
        for knot in _knots(graph, until_timeout):
            if any(actor.timed for actor in knot.actors) and knot.holds:
                knot.timed = True
                graph.knots.append(knot)


def _stuck(graph: WaitGraph, goes_on: Callable[[Actor], bool]) -> set[Actor]:
    """A resource with no known holder may be released by anyone, so it blocks nobody for good."""
    stuck = {
        actor
        for wanted in graph.resources
        if wanted.fate or (wanted.holds and all(hold.actor.wants for hold in wanted.holds))
        for actor in wanted.waiters
        if not goes_on(actor)
    }
    released = [w for w in graph.resources if any(hold.actor not in stuck for hold in w.holds)]
    seen = set(released)
    while released:
        for actor in released.pop().waiters:
            if actor in stuck:
                stuck.remove(actor)
                fresh = {hold.wanted for hold in actor.holds} - seen
                seen |= fresh
                released += fresh
    return stuck


def _knots(graph: WaitGraph, stuck: set[Actor]) -> Iterator[Knot]:
    """The parts of the stuck graph that no edge leaves. All other stuck threads queue behind."""
    if not stuck:
        return
    import rustworkx

    actors = sorted(stuck, key=lambda actor: actor.ref)
    nodes: list[Actor | Wanted] = [*actors, *dict.fromkeys(map(wanted_by, actors))]
    number = {node: index for index, node in enumerate(nodes)}
    edges = [(number[node], number[target]) for node in nodes for target in _targets(node)]
    network: rustworkx.PyDiGraph[None, None] = rustworkx.PyDiGraph()
    network.add_nodes_from([None] * len(nodes))
    network.add_edges_from_no_data(edges)

    claimed: set[Actor] = set()
    for component in sorted(map(sorted, rustworkx.strongly_connected_components(network))):
        members = dict.fromkeys(nodes[index] for index in component)
        if any(target not in members for node in members for target in _targets(node)):
            continue
        inside = _in_waiting_order([node for node in members if isinstance(node, Actor)])
        resources = list(dict.fromkeys(map(wanted_by, inside)))
        if not inside:  # nobody can release it; its first waiter stands for them all
            resources = [node for node in members if isinstance(node, Wanted)]
            waiters = [actor for actor in resources[0].waiters if actor in stuck]
            inside = [max(waiters, key=lambda actor: bool(actor.holds))]
        claimed.update(inside)
        yield Knot(graph, inside, resources, _queued(inside, stuck, claimed))


def _targets(node: Actor | Wanted) -> list[Actor] | list[Wanted]:
    return [wanted_by(node)] if isinstance(node, Actor) else [hold.actor for hold in node.holds]


def _in_waiting_order(actors: list[Actor]) -> list[Actor]:
    ordered: dict[Actor, None] = {}
    pending = sorted(actors, key=lambda actor: actor.hold_on("gil") is None)[:1]
    while pending:
        actor = pending.pop()
        if actor not in ordered:
            ordered[actor] = None
            pending += [hold.actor for hold in reversed(wanted_by(actor).holds)]
    return list(ordered)


def _queued(inside: list[Actor], stuck: set[Actor], claimed: set[Actor]) -> list[Actor]:
    queued = []
    pending = [wanted_by(inside[0]), *(hold.wanted for actor in inside for hold in actor.holds)]
    while pending:
        for actor in pending.pop().waiters:
            if actor in stuck and actor not in claimed:
                claimed.add(actor)
                queued.append(actor)
                pending += [hold.wanted for hold in actor.holds]
    return sorted(queued, key=lambda actor: actor.ref)
