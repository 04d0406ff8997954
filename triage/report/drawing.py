"""Lays out a wait-for graph: a cycle as a ring in two columns, a chain as a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import hypot

from triage.kinds import LOCKS
from triage.model import Basis, Diagnosis, Edge, Resource, ThreadRef
from triage.names import capitalised, counted, short_function, shorten, thread_label

WIDTH, HEIGHT = 212, 58
_COLUMN, _ROW, _MARGIN = WIDTH + 104, HEIGHT + 62, 22
_MOST_THREADS = 12
_HELD = LOCKS - {"guard", "once"} | {"gil"}

Place = Callable[[ThreadRef], int | None]
Link = Callable[[ThreadRef, int | None], str]


@dataclass(eq=False)
class Node:
    kind: str  # thread, resource or queue
    title: str
    detail: str
    href: str
    x: float = 0
    y: float = 0


@dataclass
class Arrow:
    source: Node
    target: Node
    label: str
    basis: Basis
    reason: str
    path: str = ""
    x: float = 0
    y: float = 0


@dataclass
class Drawing:
    nodes: list[Node]
    arrows: list[Arrow]
    width: float
    height: float
    omitted: int


def draw(
    diagnosis: Diagnosis,
    threads: Sequence[ThreadRef],
    resources: Sequence[Resource],
    link: Link,
    place: Place,
) -> Drawing | None:
    """`threads` are drawn one by one, and the other waiters of a resource as one queue."""
    resources = resources[: 2 * _MOST_THREADS]
    drawn = dict.fromkeys(threads[:_MOST_THREADS])
    sites = {
        edge.thread: edge.frame for r in resources for edge in r.waiters if edge.thread in drawn
    }
    nodes = {ref: _thread_node(diagnosis, ref, sites.get(ref, place(ref)), link) for ref in drawn}
    arrows: list[Arrow] = []
    queues: list[Arrow] = []
    for resource in resources:
        waiters = [edge for edge in resource.waiters if edge.thread in nodes]
        holders = [edge for edge in resource.holders if edge.thread in nodes]
        rest = [edge for edge in resource.waiters if edge.thread not in nodes]
        if not (waiters or holders or (rest and not nodes)):
            continue
        if resource.kind == "join" and len(holders) == 1 and waiters:
            hold = holders[0]
            arrows += [
                Arrow(nodes[w.thread], nodes[hold.thread], "joins", hold.basis, hold.reason)
                for w in waiters
            ]
            continue
        node = _resource_node(resource, (holders or waiters or rest)[0], link)
        arrows += [Arrow(nodes[w.thread], node, "waits for", w.basis, w.reason) for w in waiters]
        verb = "held by" if resource.kind in _HELD else "needs"
        verb = "built by" if resource.kind in ("guard", "once") else verb
        if len(holders) > 1:  # draw the one that continues the ring
            holders, verb = (
                [min(holders, key=lambda h: _after(threads, waiters, h))],
                "may be held by",
            )
        arrows += [Arrow(node, nodes[h.thread], verb, h.basis, h.reason) for h in holders]
        if rest:
            more = "more " if waiters else ""
            title = counted(len(rest), f"{more}thread")
            where = (
                "queued"
                if waiters
                else _thread_node(diagnosis, rest[0].thread, rest[0].frame, link).detail
            )
            queue = Node("queue", title, where, link(rest[0].thread, rest[0].frame))
            (queues if waiters else arrows).append(
                Arrow(
                    queue,
                    node,
                    "waits for" if len(rest) == 1 else "wait for",
                    rest[0].basis,
                    rest[0].reason,
                )
            )
    if not arrows:
        return None
    placed = _place(_in_order(arrows), arrows, queues)
    for arrow in (*arrows, *queues):
        _route(
            arrow, curved=any(a.source is arrow.target and a.target is arrow.source for a in arrows)
        )
    width = max(node.x for node in placed) + WIDTH + _MARGIN
    height = max(node.y for node in placed) + HEIGHT + _MARGIN
    return Drawing(placed, [*arrows, *queues], width, height, len(threads) - len(drawn))


def _after(threads: Sequence[ThreadRef], waiters: list[Edge], holder: Edge) -> int:
    start = threads.index(waiters[0].thread) if waiters else 0
    return (threads.index(holder.thread) - start - 1) % len(threads)


def _thread_node(diagnosis: Diagnosis, ref: ThreadRef, site: int | None, link: Link) -> Node:
    thread = diagnosis.thread(ref)
    known = site is not None and 0 <= site < len(thread.frames)
    detail = (
        short_function(thread.frames[site], 27)
        if known and site is not None
        else shorten(thread.name or "", 27)
    )
    title = shorten(capitalised(thread_label(diagnosis.processes, ref)), 26)
    return Node("thread", title, detail, link(ref, site))


def _resource_node(resource: Resource, edge: Edge, link: Link) -> Node:
    name, _, address = resource.name.partition(" at 0x")
    detail = f"0x{address}" if address else "" if resource.kind in name.lower() else resource.kind
    if resource.kind == "guard":
        name, detail = (
            name.removeprefix("the static ").removeprefix("a static in "),
            "static's guard",
        )
    return Node("resource", shorten(name, 26), detail, link(edge.thread, edge.frame))


def _in_order(arrows: list[Arrow]) -> list[Node]:
    targets = {arrow.target for arrow in arrows}
    starts = [a.source for a in arrows if a.source not in targets] + [a.source for a in arrows]
    ordered: dict[Node, None] = {}
    for start in starts:
        node: Node | None = start
        while node and node not in ordered:
            ordered[node] = None
            node = next(
                (a.target for a in arrows if a.source is node and a.target not in ordered), None
            )
    return list(ordered)


def _place(ring: list[Node], arrows: list[Arrow], queues: list[Arrow]) -> list[Node]:
    closed = any(arrow.target is ring[0] for arrow in arrows)
    rows = (len(ring) + 1) // 2
    for index, node in enumerate(ring):
        if len(ring) <= (2 if closed else 3):
            column, row = index, 0
        else:  # clockwise from the top left
            column, row = (
                (1, index - 1) if 0 < index <= rows else (0, (len(ring) - index) % len(ring))
            )
        node.x, node.y = column * _COLUMN, row * _ROW
    in_row = all(node.y == 0 for node in ring)
    for arrow in queues:
        queue, beside = arrow.source, arrow.target
        queue.x = beside.x if in_row else beside.x + (_COLUMN if beside.x else -_COLUMN)
        queue.y = _ROW if in_row else beside.y
    placed = [*ring, *(arrow.source for arrow in queues)]
    left = min(node.x for node in placed)
    for node in placed:
        node.x, node.y = node.x - left + _MARGIN, node.y + _MARGIN
    return placed


def _route(arrow: Arrow, curved: bool) -> None:
    source, target = arrow.source, arrow.target
    dx, dy = target.x - source.x, target.y - source.y
    length = hypot(dx, dy) or 1
    # The share of the way from a box's centre to just outside its edge.
    edge = min((WIDTH / 2 + 5) / (abs(dx) or 1e-9), (HEIGHT / 2 + 5) / (abs(dy) or 1e-9))
    side_x, side_y = (dy / length * 15, -dx / length * 15) if curved else (0, 0)
    x, y = source.x + WIDTH / 2 + side_x, source.y + HEIGHT / 2 + side_y
    arrow.x, arrow.y = x + dx / 2 + side_x / 2, y + dy / 2 + side_y / 2
    arrow.path = (
        f"M{x + dx * edge:.0f} {y + dy * edge:.0f} Q{arrow.x + side_x / 2:.0f} "
        f"{arrow.y + side_y / 2:.0f} {x + dx * (1 - edge):.0f} {y + dy * (1 - edge):.0f}"
    )
    arrow.y += 4 if dy else 17 if side_y > 0 else -8
