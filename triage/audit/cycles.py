"""Rings of orders, in which each would wait for a lock that the next one holds."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from triage.analysis.components import strongly_connected
from triage.audit.orders import Order, Prediction, blocks, can_meet, order_of, share_a_gate
from triage.audit.records import LockKind, Records

MOST_STEPS = 1_000_000
_LONGEST_RING = 16
_MOST_OF_ONE_RING = 8  # ways through the code; there are several, since the user may accept some
# Tests that run one after another may share these, but not a thread, a future or an initialiser.
_SHARED_BY_TESTS = {
    LockKind.MUTEX,
    LockKind.RWLOCK,
    LockKind.GIL,
    LockKind.PYTHON_LOCK,
    LockKind.PYTHON_RLOCK,
}


class RingSearch:
    def __init__(self, records: Records) -> None:
        self._records = records
        self._steps = 0
        self._found: Counter[frozenset[int]] = Counter()
        # By a lock that is held, and then by the lock that is asked for under it.
        self._orders: dict[int, dict[int, list[Order]]] = defaultdict(lambda: defaultdict(list))
        component_of = _components(records)
        for number, (lock, *_) in enumerate(records.requests if component_of else ()):
            order = order_of(records, number) if lock in component_of else None
            if order and order.waits and lock not in order.held:
                for held in order.held:
                    if component_of.get(held) == component_of[lock]:
                        self._orders[held][lock].append(order)

    @property
    def was_cut_short(self) -> bool:
        return self._steps > MOST_STEPS

    def predictions(self) -> Iterator[Prediction]:
        """Pairs come first, since a longer ring through both locks of a pair says nothing new."""
        edges = [(held, lock) for held, under in self._orders.items() for lock in under]
        for held, lock in edges:
            if held < lock and held in self._orders[lock]:
                yield from self._pairs(held, lock)
        for held, lock in edges:
            for order in self._orders[held][lock] if held < lock else ():
                yield from self._longer_rings([held, lock], [order])

    def _pairs(self, first: int, second: int) -> Iterator[Prediction]:
        locks = frozenset((first, second))
        ones, others = (
            _by_caller(self._orders[a][b]) for a, b in ((first, second), (second, first))
        )
        seen = set()
        for (caller, ours), (other_caller, theirs) in product(ones.items(), others.items()):
            for one, other in product(ours, theirs) if caller != other_caller else ():
                if self._is_spent() or self._found[locks] == _MOST_OF_ONE_RING:
                    return
                stacks = one.request.stack, other.request.stack
                if stacks not in seen and (prediction := self._pair(one, other)):
                    seen.add(stacks)
                    self._found[locks] += 1
                    yield prediction

    def _pair(self, one: Order, other: Order) -> Prediction | None:
        if not (blocks(one, other) and blocks(other, one)):
            return None
        if can_meet(one, other):
            return Prediction("ring", (one, other))
        if self._are_of_different_tests(one, other) and not share_a_gate(one, other):
            return Prediction("ring", (one, other), "tests-overlap")
        return None

    def _are_of_different_tests(self, *pair: Order) -> bool:
        """Each test stands for a caller of its own, so only pytest keeps the two apart."""
        return pair[0].test != pair[1].test and all(
            order.is_in_test_body
            and not order.is_in_import
            and self._records.lock(order.lock).kind in _SHARED_BY_TESTS
            for order in pair
        )

    def _longer_rings(self, locks: list[int], path: list[Order]) -> Iterator[Prediction]:
        """Each order of the path holds one of the locks and asks for the next. The first is the
        lowest, so that a ring is found from one start only."""
        if self._found[frozenset(locks[-2:])] or len(path) == _LONGEST_RING:
            return
        for lock, orders in self._orders[locks[-1]].items():
            closes = lock == locks[0] and len(path) > 1 and not self._found[frozenset(locks)]
            if self._is_spent():
                return
            if not closes and (lock <= locks[0] or lock in locks):
                continue
            for order in orders:
                if self._is_spent():
                    return
                if not (blocks(order, path[-1]) and all(can_meet(order, each) for each in path)):
                    continue
                if not closes:
                    yield from self._longer_rings([*locks, lock], [*path, order])
                elif blocks(path[0], order) and not self._found[frozenset((lock, locks[-1]))]:
                    self._found[frozenset(locks)] += 1
                    yield Prediction("ring", (*path, order))
                    break

    def _is_spent(self) -> bool:
        self._steps += 1
        return self.was_cut_short


def _by_caller(orders: Sequence[Order]) -> dict[tuple[int, str | None], list[Order]]:
    """One thread in one test cannot meet itself."""
    grouped = defaultdict(list)
    # One with Python's frames tells the story better.
    for order in sorted(orders, key=lambda each: not each.records.stack(each.request.stack).python):
        grouped[order.thread, order.test].append(order)
    return grouped


def _components(records: Records) -> dict[int, int]:
    """Maps each lock that is on some cycle of the graph to the number of its component."""
    requests = records.requests
    locks = [lock for lock, *_ in requests]
    edges = {(locks[parent], lock) for lock, parent, *_ in requests if 0 < parent < len(requests)}
    edges |= {(records.gils.get(gil, 0), lock) for lock, _, _, _, _, gil, *_ in requests if gil}
    held, asked = {source for source, _ in edges}, {target for _, target in edges}
    graph: dict[int, list[int]] = {lock: [] for lock in sorted(held & asked)}
    for source, target in edges:
        if source in graph and target in graph:
            graph[source].append(target)
    rings = (component for component in strongly_connected(graph) if component[1:])
    return {lock: number for number, component in enumerate(rings) for lock in component}
