"""A request with all that its thread held, and whether two of them can be waiting at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from triage.audit.records import IS_BATON, NO_WAIT, TO_READ, LockKind, Records, Request
from triage.model.snapshot import Assumption

_LONGEST_CHAIN = 64
_CLOCK_WIDTH = 64
_OF_TEST_BODY = " (call)"  # pytest adds the phase to the test's name


@dataclass(frozen=True, eq=False)
class Order:
    records: Records
    request: Request
    thread: int  # its own lock
    # Each lock that it held, with the request that took it. The GIL and the thread's own have none.
    held: Mapping[int, Request | None]

    @property
    def lock(self) -> int:
        return self.request.lock

    @property
    def waits(self) -> bool:
        return not self.request.mode & NO_WAIT

    @property
    def reads(self) -> bool:
        return bool(self.request.mode & TO_READ)

    def holds_to_read(self, lock: int) -> bool:
        taken = self.held[lock]
        return taken is not None and bool(taken.mode & TO_READ)

    @cached_property
    def test(self) -> str | None:
        return self.records.string(self.request.test).rpartition(" (")[0] or None

    @cached_property
    def is_in_test_body(self) -> bool:
        return self.records.string(self.request.test).endswith(_OF_TEST_BODY)

    @cached_property
    def is_in_import(self) -> bool:
        """Python's import locks are a gate that we do not see."""
        calls = self.records.stack(self.request.stack).python
        return any(call.file.startswith("<frozen importlib") for call in calls)

    @cached_property
    def place_in_clocks(self) -> int:
        return self.records.lock(self.thread).number % _CLOCK_WIDTH

    @cached_property
    def moments(self) -> list[tuple[int, ...]]:
        """The vector clocks of the first few times that it was seen, and of the last."""
        return [self.records.clock(number) for number in self.request.clocks]


class Prediction(NamedTuple):
    """Orders that would deadlock if they met."""

    # ring:        each waits for a lock that the next one holds
    # interrupted: the first is made by a handler or a finaliser, while another holds that lock
    # second-read: the first asks for a lock that it reads already, behind the second, a writer
    shape: Literal["ring", "interrupted", "second-read"]
    orders: tuple[Order, ...]
    assumption: Assumption | None = None


def order_of(records: Records, number: int) -> Order | None:
    """Returns None for a lock that is really a signal, and for a record that was cut short."""
    request = link = records.request(number)
    held: dict[int, Request | None] = {}
    if gil := records.gils.get(request.gil):
        held[gil] = None
    for _ in range(_LONGEST_CHAIN):
        link = records.request(link.parent)
        lock = records.lock(link.lock)
        if not link.parent:
            is_whole = lock.kind == LockKind.THREAD and request.lock != link.lock
            is_signal = records.lock(request.lock).flags & IS_BATON
            if not is_whole or is_signal:
                return None
            return Order(records, request, link.lock, {**held, link.lock: None})
        if not lock.flags & IS_BATON:
            held[link.lock] = link
    return None


def blocks(holder: Order, asker: Order) -> bool:
    """Whether the one keeps the other waiting. A reader does not block a reader."""
    return asker.lock in holder.held and not (asker.reads and holder.holds_to_read(asker.lock))


def share_a_gate(one: Order, other: Order) -> bool:
    """Whether a lock that both hold keeps them apart."""
    common = (one.held.keys() & other.held.keys()) - {one.thread}
    return any(not (one.holds_to_read(lock) and other.holds_to_read(lock)) for lock in common)


def comes_before(one: Order, then: tuple[int, ...], now: tuple[int, ...]) -> bool:
    """Whether the clock `now` knows of the moment `then`, at which that order was seen."""
    return now[one.place_in_clocks] >= then[one.place_in_clocks]


def can_meet(one: Order, other: Order) -> bool:
    """Whether two threads made them with no gate, start, join, barrier or message between."""
    if one.thread == other.thread or share_a_gate(one, other):
        return False
    return any(
        not (comes_before(one, ours, theirs) or comes_before(other, theirs, ours))
        for ours in one.moments
        for theirs in other.moments
    )
