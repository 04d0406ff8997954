"""The hangs that show no ring between two threads in a run that passes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from itertools import islice

from triage.audit.orders import Order, Prediction, can_meet, comes_before, order_of
from triage.audit.records import (
    COLLECTOR_OFF,
    DIED_WITH_FINALISER,
    IN_COLLECTION,
    IN_HANDLER,
    IS_MAIN_THREAD,
    IS_RECURSIVE,
    PREFERS_WRITERS,
    TO_READ,
    LockKind,
    Records,
)

_MOST_OF_ONE_LOCK, _MOST_HOLDERS = 16, 4
_INITIALISERS = (LockKind.GUARD, LockKind.ONCE)
_NO_GATES = (LockKind.THREAD, LockKind.FUTURE, LockKind.GIL)


class ReentrySearch:
    def __init__(self, records: Records, is_static: Callable[[int], bool]) -> None:
        """`is_static` says whether an address is that of a variable, which is never garbage."""
        self._records, self._is_static = records, is_static
        self._orders_for = cache(self._find_orders_for)

    def predictions(self) -> Iterator[Prediction]:
        records = self._records
        is_in_handler = cache(lambda stack: records.stack_flags(stack) & IN_HANDLER)
        interrupting, read = set(), set()
        for lock, _, stack, _, mode, *_ in records.requests:
            if mode & IN_COLLECTION or is_in_handler(stack):
                interrupting.add(lock)
            if mode & TO_READ:
                read.add(lock)
        for lock in sorted(interrupting):
            yield from islice(self._interruptions(lock), _MOST_OF_ONE_LOCK)
        for lock in sorted(read):
            yield from islice(self._second_reads(lock), _MOST_OF_ONE_LOCK)
        yield from self._initialisers()

    @cached_property
    def _numbers_by_lock(self) -> dict[int, list[int]]:
        numbers = defaultdict(list)
        for number, request in enumerate(self._records.requests):
            numbers[request[0]].append(number)
        return numbers

    def _find_orders_for(self, lock: int) -> list[Order]:
        orders = (order_of(self._records, number) for number in self._numbers_by_lock[lock])
        return [order for order in orders if order]

    @cached_property
    def _for_gil(self) -> list[Order]:
        return [order for gil in self._records.gils.values() for order in self._orders_for(gil)]

    @cached_property
    def _held_over_python(self) -> set[tuple[int, int]]:
        """Each lock under which Python code ran, with the stack that had taken it."""
        holds = (taken for order in self._for_gil for taken in order.held.values())
        return {(taken.lock, taken.stack) for taken in holds if taken}

    def _interruptions(self, number: int) -> Iterator[Prediction]:
        lock = self._records.lock(number)
        is_plain = lock.kind in (LockKind.MUTEX, LockKind.RWLOCK, LockKind.PYTHON_LOCK)
        if not is_plain or lock.flags & (IS_RECURSIVE | DIED_WITH_FINALISER):
            return
        inside = {o.request.stack: o for o in self._orders_for(number) if self._interrupts(o)}
        outside = [order for order in self._orders_for(number) if not self._interrupts(order)]
        outside = list({(o.request.stack, o.thread): o for o in outside}.values())
        for inner in (order for order in inside.values() if order.waits):
            # The first holds of a lock are often those that set it up.
            outers = [outer for outer in reversed(outside) if self._is_open_to(outer, inner)]
            for first in range(min(len(outers), _MOST_HOLDERS)):
                yield Prediction("interrupted", (inner, *outers[first : first + _MOST_HOLDERS]))

    def _interrupts(self, order: Order) -> bool:
        flags = self._records.stack_flags(order.request.stack)
        return bool(order.request.mode & IN_COLLECTION or flags & IN_HANDLER)

    def _is_open_to(self, outer: Order, inner: Order) -> bool:
        """Whether that handler or finaliser could run while this order holds the lock."""
        records = self._records
        ours, theirs = records.stack(outer.request.stack), records.stack(inner.request.stack)
        lock = records.lock(outer.lock)
        is_pythons = lock.kind == LockKind.PYTHON_LOCK
        runs_python = is_pythons or (outer.lock, outer.request.stack) in self._held_over_python
        if outer.reads and inner.reads:
            return False
        if not theirs.flags & IN_HANDLER:
            outlives_finaliser = is_pythons or self._is_static(lock.address)
            return runs_python and outlives_finaliser and not ours.flags & COLLECTOR_OFF
        # Python runs its handlers between bytecodes, on the main thread.
        is_main = records.lock(outer.thread).flags & IS_MAIN_THREAD
        return bool(
            ours.signals & theirs.signals and (not theirs.python or (runs_python and is_main))
        )

    def _second_reads(self, lock: int) -> Iterator[Prediction]:
        if not self._records.lock(lock).flags & PREFERS_WRITERS:
            return
        orders = [order for order in self._orders_for(lock) if order.waits]
        writers = [order for order in orders if not order.reads]
        for reader in (order for order in orders if order.reads and lock in order.held):
            if writer := next((each for each in writers if can_meet(reader, each)), None):
                yield Prediction("second-read", (reader, writer))

    def _initialisers(self) -> Iterator[Prediction]:
        """One that is entered with the GIL and takes it again. A later caller of a static only
        tests its guard inline, so a second one has to be assumed."""
        told = set()
        for order in self._for_gil:
            for lock, taken in order.held.items():
                is_initialiser = self._records.lock(lock).kind in _INITIALISERS
                if not (is_initialiser and taken and taken.gil) or lock in told:
                    continue
                told.add(lock)
                entry = next((o for o in self._orders_for(lock) if o.request == taken), None)
                if entry and entry.waits and self._could_have_second_caller(entry):
                    yield Prediction("ring", (order, entry), "second-caller")

    def _could_have_second_caller(self, entry: Order) -> bool:
        kinds = {lock: self._records.lock(lock).kind for lock in entry.held}
        gates = (lock for lock, kind in kinds.items() if kind not in _NO_GATES)
        if entry.is_in_import or not all(map(entry.holds_to_read, gates)):
            return False
        # A program that does start threads has shown whether it initialises first.
        others = [o for o in self._for_gil if o.thread != entry.thread and o.test == entry.test]
        return not others or not all(_always_follows(other, entry) for other in others)


def _always_follows(later: Order, earlier: Order) -> bool:
    return all(
        comes_before(earlier, then, now) for then in earlier.moments for now in later.moments
    )
