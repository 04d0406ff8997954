"""Lays out a wait-for graph: a cycle as a ring, a chain as a row, and either as one column."""

from dataclasses import dataclass, replace
from math import hypot

from triage.model.diagnosis import EdgeBasis

WIDTH, HEIGHT = 212, 58
_COLUMN, _ROW, _MARGIN = WIDTH + 104, HEIGHT + 62, 22
_GUTTER, _LANE, _LANES = 62, 16, 3  # beside a single column, for the arrows that pass boxes
_CLEARANCE = 5


@dataclass(eq=False)
class Node:
    kind: str  # thread, resource or queue
    title: str
    detail: str
    href: str
    wraps: bool = False  # `detail` is the rest of its title
    x: float = 0
    y: float = 0


@dataclass
class Arrow:
    source: Node
    target: Node
    label: str
    basis: EdgeBasis
    reason: str
    href: str
    path: str = ""
    x: float = 0
    y: float = 0
    is_vertical: bool = False  # its label runs along it


@dataclass
class Layout:
    nodes: list[Node]
    arrows: list[Arrow]
    width: float
    height: float

    @property
    def columns(self) -> int:
        return round(self.width / _COLUMN)


def wide(arrows: list[Arrow], queues: list[Arrow]) -> Layout:
    arrows, queues = _copied(arrows, queues)
    placed = _place(_in_order(arrows), arrows, queues)
    for arrow in (*arrows, *queues):
        _route(
            arrow, curved=any(a.source is arrow.target and a.target is arrow.source for a in arrows)
        )
    width = max(node.x for node in placed) + WIDTH + _MARGIN
    height = max(node.y for node in placed) + HEIGHT + _MARGIN
    return Layout(placed, [*arrows, *queues], width, height)


def narrow(arrows: list[Arrow], queues: list[Arrow]) -> Layout:
    """The layout for a phone or paper: arrows that lead back pass on the right, queues left."""
    arrows, queues = _copied(arrows, queues)
    placed = [*_in_order(arrows), *(arrow.source for arrow in queues)]
    for row, node in enumerate(placed):
        node.x, node.y = _GUTTER, _MARGIN + row * _ROW
    for side, members in ((1, arrows), (-1, queues)):
        passing = 0
        for arrow in members:
            if arrow.target.y - arrow.source.y == _ROW:
                _route(arrow, curved=False)
            else:
                _route_beside(arrow, side, passing % _LANES)
                passing += 1
    return Layout(placed, [*arrows, *queues], WIDTH + 2 * _GUTTER, placed[-1].y + HEIGHT + _MARGIN)


def _copied(*lists: list[Arrow]) -> list[list[Arrow]]:
    copies = {n: replace(n) for arrows in lists for a in arrows for n in (a.source, a.target)}
    return [
        [replace(a, source=copies[a.source], target=copies[a.target]) for a in arrows]
        for arrows in lists
    ]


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
    edge = min(
        (WIDTH / 2 + _CLEARANCE) / (abs(dx) or 1e-9), (HEIGHT / 2 + _CLEARANCE) / (abs(dy) or 1e-9)
    )
    side_x, side_y = (dy / length * 15, -dx / length * 15) if curved else (0, 0)
    x, y = source.x + WIDTH / 2 + side_x, source.y + HEIGHT / 2 + side_y
    arrow.x, arrow.y = x + dx / 2 + side_x / 2, y + dy / 2 + side_y / 2
    arrow.path = (
        f"M{x + dx * edge:.0f} {y + dy * edge:.0f} Q{arrow.x + side_x / 2:.0f} "
        f"{arrow.y + side_y / 2:.0f} {x + dx * (1 - edge):.0f} {y + dy * (1 - edge):.0f}"
    )
    arrow.y += 4 if dy else 17 if side_y > 0 else -8


def _route_beside(arrow: Arrow, side: int, lane: int) -> None:
    edge = _GUTTER + WIDTH / 2 + side * (WIDTH / 2 + _CLEARANCE)
    # It leaves a box above the middle and enters one below it, so that the two never meet.
    start, end = arrow.source.y + HEIGHT / 2 - 7, arrow.target.y + HEIGHT / 2 + 7
    arrow.x, arrow.y, arrow.is_vertical = (
        edge + side * (lane + 1.2) * _LANE,
        (start + end) / 2,
        True,
    )
    arrow.path = f"M{edge:.0f} {start:.0f} H{arrow.x:.0f} V{end:.0f} H{edge:.0f}"
