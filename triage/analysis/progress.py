"""Spreads "can go on" along the edges, and finds the knots among what is left."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.analysis.waits import Resource

Releasers = Mapping[Resource, Sequence[Clue]]


def stuck_resources(
    releasers: Releasers, waits: Mapping[Actor, Resource], can_go_on: Callable[[Actor], bool]
) -> set[Resource]:
    """Those that none of their releasers will ever get to release."""
    released: list[Resource] = []
    behind: dict[Resource, list[Resource]] = defaultdict(list)
    outstanding: Counter[Resource] = Counter()  # of those that need all of their releasers
    for resource, clues in releasers.items():
        if resource.needs_all:
            awaited = {waits[c.actor] for c in clues if c.actor and not can_go_on(c.actor)}
            outstanding[resource] = len(awaited)
            released += [resource] * (not awaited)
            for each in awaited:
                behind[each].append(resource)
            continue
        for clue in clues:
            if clue.actor and not can_go_on(clue.actor):
                behind[waits[clue.actor]].append(resource)
            elif clue.actor or clue.absence in ("unseen", "woken"):
                released.append(resource)
    stuck = set(releasers)
    while released:
        if (resource := released.pop()) in stuck:
            stuck.remove(resource)
            outstanding.subtract(behind[resource])
            released += (each for each in behind[resource] if outstanding[each] <= 0)
    return stuck


def narrowed(
    releasers: Releasers, waits: Mapping[Actor, Resource], stuck: set[Resource]
) -> Releasers:
    """A stuck wait for several tasks is told by one of them: one that leads back to it, if any."""
    several = [resource for resource in releasers if resource.needs_all and resource in stuck]
    if not several:
        return releasers

    def blocked(resource: Resource) -> list[tuple[Clue, Resource]]:
        actors = ((clue, clue.actor) for clue in releasers[resource] if clue.actor)
        return [(c, waits[a]) for c, a in actors if not a.can_go_on and waits[a] in stuck]

    needs = {node: [wait for _, wait in blocked(node)] for node in releasers if node in stuck}
    part = {node: number for number, nodes in enumerate(_components(needs)) for node in nodes}

    def telling(resource: Resource) -> Clue:
        return min(
            blocked(resource), key=lambda p: (part[p[1]] != part[resource], p[1].first.idle)
        )[0]

    return {**releasers, **{resource: [telling(resource)] for resource in several}}


def knots(
    releasers: Releasers, waits: Mapping[Actor, Resource], stuck: set[Resource]
) -> Iterator[list[Resource]]:
    """The parts of the stuck graph that no edge leaves, each in the order of its waiting."""
    nodes = [resource for resource in releasers if resource in stuck]
    needs = {node: [waits[c.actor] for c in releasers[node] if c.actor] for node in nodes}
    for component in _components(needs):
        members = set(component)
        if all(needed in members for node in component for needed in needs[node]):
            ordered: dict[Resource, None] = {}
            pending = component[:1]
            while pending:
                if (node := pending.pop()) not in ordered:
                    ordered[node] = None
                    pending += reversed(needs[node])
            yield list(ordered)


def _components(needs: Mapping[Resource, Sequence[Resource]]) -> list[list[Resource]]:
    nodes = list(needs)
    if not any(needs.values()):
        return [[node] for node in nodes]
    import rustworkx  # slow to load, and a healthy process does not need it

    number = {node: index for index, node in enumerate(nodes)}
    network: rustworkx.PyDiGraph[None, None] = rustworkx.PyDiGraph()
    network.add_nodes_from([None] * len(nodes))
    network.add_edges_from_no_data([(number[a], number[b]) for a in nodes for b in needs[a]])
    components = sorted(map(sorted, rustworkx.strongly_connected_components(network)))
    return [[nodes[index] for index in component] for component in components]
