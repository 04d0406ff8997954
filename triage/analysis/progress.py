"""Spreads "can go on" along the edges, and finds the knots among what is left.

A knot is a part of the graph that no edge leaves: a cycle, or a resource with no releaser.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.analysis.components import strongly_connected
from triage.analysis.waits import Resource

Releasers = Mapping[Resource, Sequence[Clue]]


def stuck_resources(
    releasers: Releasers, waits: Mapping[Actor, Resource], is_free: Callable[[Actor], bool]
) -> set[Resource]:
    """Returns the resources that none of their releasers will ever get to release."""
    released: list[Resource] = []
    dependents: dict[Resource, list[Resource]] = defaultdict(list)
    outstanding: Counter[Resource] = Counter()  # for those that need all of their releasers
    for resource, clues in releasers.items():
        blocked_on = {waits[c.actor] for c in clues if c.actor and not is_free(c.actor)}
        for other in blocked_on:
            dependents[other].append(resource)
        if resource.needs_all:
            outstanding[resource] = len(blocked_on)
            is_released = not blocked_on
        else:
            is_released = any(is_free(c.actor) if c.actor else c.is_out_of_sight for c in clues)
        if is_released:
            released.append(resource)

    stuck = set(releasers)
    while released:
        if (resource := released.pop()) in stuck:
            stuck.remove(resource)
            outstanding.subtract(dependents[resource])
            released += (each for each in dependents[resource] if outstanding[each] <= 0)
    return stuck


def narrowed(
    releasers: Releasers,
    waits: Mapping[Actor, Resource],
    stuck: set[Resource],
    is_free: Callable[[Actor], bool],
) -> Releasers:
    """A stuck wait for several tasks keeps one of them: one that leads back to it, if any does."""
    for_several = [resource for resource in releasers if resource.needs_all and resource in stuck]
    if not for_several:
        return releasers

    def stuck_parts(resource: Resource) -> list[tuple[Clue, Resource]]:
        actors = ((clue, clue.actor) for clue in releasers[resource] if clue.actor)
        return [(c, waits[a]) for c, a in actors if not is_free(a) and waits[a] in stuck]

    needs = {node: [wait for _, wait in stuck_parts(node)] for node in releasers if node in stuck}
    cycle_of = {node: each[0] for each in strongly_connected(needs) for node in each}
    chosen = {}
    for resource in for_several:
        parts = stuck_parts(resource)
        leads_back = [part for part in parts if cycle_of[part[1]] is cycle_of[resource]]
        clue, _ = min(leads_back or parts, key=lambda part: part[1].first.idle)
        chosen[resource] = [clue]
    return {**releasers, **chosen}


def knots(
    releasers: Releasers, waits: Mapping[Actor, Resource], stuck: set[Resource]
) -> Iterator[list[Resource]]:
    """Yields the resources of each knot, in the order of their waiting."""
    nodes = [resource for resource in releasers if resource in stuck]
    needs = {node: [waits[c.actor] for c in releasers[node] if c.actor] for node in nodes}
    for component in strongly_connected(needs):
        members = set(component)
        if all(needed in members for node in component for needed in needs[node]):
            ordered: dict[Resource, None] = {}
            pending = component[:1]
            while pending:
                if (node := pending.pop()) not in ordered:
                    ordered[node] = None
                    pending += reversed(needs[node])
            yield list(ordered)
