"""Actors -> what each waits for. Threads that wait for one thing share one resource."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.grading import Basis
from triage.analysis.lock_uses import covers, wanted
from triage.catalogue import Catalogue
from triage.model.job import PAIRWISE, STORE, Collective
from triage.model.kinds import LOCKS, OF_INTERPRETER, PIPES, TRAITS, Kind
from triage.model.snapshot import Awaited, Frame
from triage.parse.frames.values import Value, argument, arguments

_SMALLEST_POINTER = 0x100
_SHARED_FUTEX = 128  # LLL_SHARED, glibc's `private` argument for a lock in shared memory


class Resource(Struct, frozen=True, eq=False):
    kind: Kind
    waiters: Sequence[Actor]
    first: Actor  # of the waiters; it speaks for them
    awaited: Awaited | None  # by `first`. Both are stored, since every source of clues reads them
    address: int | None = None
    symbol: str | None = None
    library_lock: str | None = None  # its name in the catalogue
    tid: int | None = None  # of a join: the thread, if the wait names it
    pthread: int | None = None
    in_shared_memory: bool = False  # as the arguments of the wait show
    collective: Collective | None = None

    @property
    def needs_all(self) -> bool:
        """Whether it needs all of its releasers. For most resources any one will do."""
        if call := self.collective:
            from_anyone = call.operation in PAIRWISE and call.peer is None
            return not (from_anyone or call.operation == STORE)
        return self.awaited is not None and self.awaited.needs_all

    @property
    def basis(self) -> Basis:
        """How the wait is known. In a dump, arguments that name the resource count as read."""
        if self.collective and self.collective.number is not None:
            return Basis.READ
        basis = self.first.wait_basis
        is_printed = not self.first.thread.reading and (self.address or self.tid or self.pthread)
        return Basis.READ if is_printed and basis is Basis.SHOWN else basis

    @property
    def shared(self) -> bool:
        """Whether another process may have it, or may end the wait."""
        reading = self.first.thread.reading
        if self.awaited and self.kind not in PIPES:
            return self.awaited.external
        if reading or self.kind in ("join", "file-lock"):
            is_unread_file = self.kind == "file-lock" and not (reading and reading.peers)
            return is_unread_file or bool(reading and reading.external)
        return self.in_shared_memory


def waits_of(actors: Sequence[Actor], catalogue: Catalogue) -> Mapping[Actor, Resource]:
    """Maps the actors of one process to their resources. Some need none, and are left out.

    A collective spans processes, so collectives.py makes those.
    """
    by_identity: dict[object, list[Actor]] = defaultdict(list)
    unplaced: set[int] = set()  # repeated frames that print no address
    for actor in actors:
        traits = TRAITS[actor.kind]
        awaited = actor.thread.awaits and actor.awaited
        # A wait that was ended and begun again is progress, unless only its timeout ended it.
        was_answered = actor.motion is Motion.MOVED and not actor.timed
        if awaited and (traits.owned or not was_answered):
            by_identity[awaited.key, awaited.ended_by, actor.kind].append(actor)
        elif actor.kind == "loop":
            task = actor.thread.task
            by_identity["loop", task.loop if task else actor.thread.tid].append(actor)
        elif traits.owned:
            identity = None if id(actor.frames) in unplaced else _identity(actor)
            if not identity and actor.frames is not actor.thread.frames:
                unplaced.add(id(actor.frames))
            # Where nothing shows which lock it is, threads with one stack are taken to want one.
            by_identity[identity or (actor.stack, actor.kind)].append(actor)
        elif not (traits.ends_alone or was_answered or actor.kind == "collective"):
            # The same code wakes like threads, whichever object each is at.
            reading = actor.thread.reading
            peers = reading and (reading.peers, reading.far_end)
            by_identity[actor.stack, actor.kind, actor.timed, peers].append(actor)
    resources = (_resource(tuple(waiters), catalogue) for waiters in by_identity.values())
    return {actor: resource for resource in resources for actor in resource.waiters}


def wait_arguments(actor: Actor, *names: str) -> Iterator[Value]:
    """The printed values of these arguments in the frames of its wait, outermost first."""
    for index in range(actor.stack.call.last, -1, -1):
        if actor.frames[index].arguments:
            values = arguments(actor.thread, index)
            yield from (values[name] for name in names if name in values)


def _identity(actor: Actor) -> object:
    if actor.kind == "join":
        return ("join", ids) if any(ids := _joined(actor)) else None
    if actor.kind == "file-lock" and (reading := actor.thread.reading) and reading.endpoint:
        return reading.endpoint, reading.peers
    if actor.thread.task and not actor.thread.reading:  # a pasted task shows its line alone
        return actor.stack.statement.lock
    address = _located(actor)[0]
    return (actor.kind, address) if actor.kind in OF_INTERPRETER else address


def _resource(waiters: tuple[Actor, ...], catalogue: Catalogue) -> Resource:
    if waiters[0].awaited or waiters[0].kind == "loop":  # the most stuck one speaks for them
        waiters = tuple(sorted(waiters, key=lambda actor: (actor.can_go_on, actor.idle)))
    first = waiters[0]
    if first.kind == "join":
        tid, pthread = _joined(first)
        return Resource("join", waiters, first, first.awaited, tid=tid, pthread=pthread)
    address, symbol = _located(first)
    by_symbol = symbol and catalogue.meaning(Frame(symbol.partition("+")[0])).takes
    library_lock = (by_symbol or first.stack.wanted_lock) if first.kind in LOCKS else None
    flags = (argument(first.thread, i, "private") for i in range(first.stack.call.last + 1))
    is_shared = any(flag and flag.number == _SHARED_FUTEX for flag in flags)
    return Resource(
        first.kind,
        waiters,
        first,
        first.awaited,
        address,
        symbol,
        library_lock,
        in_shared_memory=is_shared,
    )


def _joined(actor: Actor) -> tuple[int | None, int | None]:
    """The thread's id and its pthread_t, as far as they are known."""
    if actor.thread.reading:
        return actor.thread.reading.owner, None
    printed: dict[str, Value] = {}
    for index in range(actor.stack.call.last + 1):  # the outermost frame counts
        if actor.frames[index].arguments:
            printed |= arguments(actor.thread, index)
    tid, pthread = printed.get("expected"), printed.get("threadid")
    return (tid and tid.number) or None, (pthread and pthread.number) or None


def _located(actor: Actor) -> tuple[int | None, str | None]:
    """The address and symbol, as read or from the outermost frame of the wait that prints them."""
    reading, stack = actor.thread.reading, actor.stack
    if (use := wanted(actor)) and use.address and not (use.of_file or (reading and reading.owner)):
        is_same = reading and covers(use, reading.address)
        return use.address, reading.symbol if reading and is_same else None
    if reading:
        misleads = stack.conditions and actor.kind in LOCKS and reading.kind == "futex"
        return (None, None) if misleads else (reading.address, reading.symbol)
    for index in stack.lock_frames if actor.kind in LOCKS else ():
        values = arguments(actor.thread, index)
        for name in stack.meanings[index].address:
            if name in values and values[name].number >= _SMALLEST_POINTER:
                return values[name]
    return None, None
