"""Kosaraju's algorithm, without recursion, since a cycle can have thousands of threads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

Node = TypeVar("Node")


def strongly_connected(edges: Mapping[Node, Sequence[Node]]) -> list[list[Node]]:
    """The components, and the nodes of each, come in the order of the mapping."""
    sources: dict[Node, list[Node]] = defaultdict(list)
    for node, targets in edges.items():
        for target in targets:
            sources[target].append(node)
    root_of: dict[Node, Node] = {}
    for root in reversed(_post_order(edges)):
        pending = [root]
        while pending:
            if (node := pending.pop()) not in root_of:
                root_of[node] = root
                pending += sources[node]
    components: dict[Node, list[Node]] = defaultdict(list)
    for node in edges:
        components[root_of[node]].append(node)
    return list(components.values())


def _post_order(edges: Mapping[Node, Sequence[Node]]) -> list[Node]:
    finished: list[Node] = []
    entered: set[Node] = set()
    pending = [(node, False) for node in edges]
    while pending:
        node, is_finished = pending.pop()
        if is_finished:
            finished.append(node)
        elif node not in entered:
            entered.add(node)
            pending += [(node, True), *((target, False) for target in edges[node])]
    return finished
