"""The connections, permits and locks of packages that an actor has in hand."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from triage.capture.python.packages import entries_for
from triage.capture.python.packages.package import (
    Claim,
    HeldLock,
    Loan,
    Package,
    Result,
    Running,
    Session,
    Worker,
)
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame
from triage.model.snapshot import ObjectRole, ObjectUse

_DEEPEST_WRAPPER, _MOST_FRAMES, _MOST_EXITS = 10, 300, 100
_MOST_LISTED = 8  # items of a list in a variable
_OF_STANDARD_LIBRARY = {
    "contextlib.closing": ("thing",),
    "contextlib.aclosing": ("thing",),
    "threading.Timer": ("function", "args"),
}


class _InHand(NamedTuple):
    claim: Claim
    frame: int
    is_exclusive: bool  # a `with` block or a lease ties it to this actor
    line: int | None = None  # of that `with`


class ClaimReader:
    def __init__(self, view: View, packages: Sequence[Package]) -> None:
        self._view, self._heap, self._packages = view, view.heap, packages
        self._readers = {n: read for p in packages for n, read in p.object_claims.items()}
        self._wrappers = {n: way for p in packages for n, way in p.wrappers.items()}
        self._wrappers |= _OF_STANDARD_LIBRARY
        self._leases = [name for package in packages for name in package.leases]
        self._behind = cache(self._read_behind)

    def read(self, seen: ActorSample) -> Session | None:
        """Adds its uses, and returns the session whose answer it is waiting for, if any."""
        frames = self._view.since_fork(seen.frames)[:_MOST_FRAMES]
        found = [
            each for index, frame in enumerate(frames) for each in self._of_frame(frame, index)
        ]
        uses: dict[object, ObjectUse] = {}
        # The outermost `with` of the program's own says best where a thing was taken.
        for each in sorted(found, key=lambda each: self._preference(each, frames)):
            if use := self._use(self._in_program(each, frames), frames):
                uses.setdefault((use.key, each.claim if isinstance(each.claim, Loan) else 0), use)
                if isinstance(each.claim, Loan) and each.is_exclusive:
                    seen.borrowed.add((use.key, each.claim.item))
        seen.uses += uses.values()
        return self._awaited_session(seen, found)

    def _preference(self, each: _InHand, frames: list[PyFrame]) -> tuple[bool, bool, bool, int]:
        in_library = self._view.is_library(frames[each.frame])
        return not each.is_exclusive, in_library, each.line is None, -each.frame

    def _awaited_session(self, seen: ActorSample, found: list[_InHand]) -> Session | None:
        """A busy one that the innermost call has. A compiled driver has no frame of its own."""
        own = (i for i, frame in enumerate(seen.frames) if not self._view.is_library(frame))
        call = max(next(own, len(seen.frames)), 0 if seen.task else 1)
        sessions = (each.claim for each in found if each.frame < call)
        busy = [each for each in sessions if isinstance(each, Session) and each.is_busy]
        return max(busy, key=lambda session: bool(session.statement), default=None)

    def _in_program(self, each: _InHand, frames: list[PyFrame]) -> _InHand:
        """What a framework or a decorator holds, it holds for the function that it has called."""
        is_lent = isinstance(each.claim, Loan | Session) or each.line
        if not (is_lent and self._view.is_library(frames[each.frame])):
            return each
        own = [index for index in range(each.frame) if not self._view.is_library(frames[index])]
        line = each.line and frames[own[-1]].code.first_line if own else None
        return each._replace(frame=own[-1], line=line) if own else each

    def _use(self, each: _InHand, frames: list[PyFrame]) -> ObjectUse | None:
        view, claim, frame = self._view, each.claim, frames[each.frame]
        source = view.source_line(frame, each.line) if each.line else None
        place = each.frame, each.line, source
        role: ObjectRole = "borrows" if each.is_exclusive else "keeps"
        match claim:
            case Worker(pool):
                return ObjectUse(pool, "serves")
            case Running(future):
                return ObjectUse(view.key(future), "runs", frame=max(each.frame - 1, 0))
            case Result(job):
                return ObjectUse(job, "keeps", frame=each.frame)
            case Loan(pool):
                return ObjectUse(view.key(pool), role, "release", *place)
            case HeldLock(key, expires):
                is_sure = each.line and not expires
                is_its_own = each.line or not view.is_library(frame)
                held: ObjectRole = "holds" if is_sure else "doubted"
                return ObjectUse(key, held, "release", *place) if is_its_own else None
            case Session():
                socket = view.surroundings.target_of(claim.descriptor)
                return ObjectUse(socket, role, "release" if claim.in_transaction else None, *place)

    def _of_frame(self, frame: PyFrame, index: int) -> Iterator[_InHand]:
        view = self._view
        for read in entries_for(frame, self._packages, attrgetter("frame_claims")):
            yield from (_InHand(claim, index, True) for claim in read(view, frame))
        if not self._readers:
            return
        for manager, line, _ in frame.entered:
            yield from (_InHand(claim, index, True, line) for claim, _ in self._behind(manager, 0))
        for obj in self._objects_of(frame, index):
            yield from (_InHand(claim, index, leased) for claim, leased in self._behind(obj, 0))
        lists = (each for each in frame.variables.values() if view.heap.is_a(each, "list"))
        for listed in () if view.is_library(frame) else lists:
            for obj in view.heap.items(listed, _MOST_LISTED):
                yield from (_InHand(claim, index, False) for claim, _ in self._behind(obj, 0))

    def _objects_of(self, frame: PyFrame, index: int) -> Iterable[int]:
        """Its variables and, if it is the program's, the globals and attributes that it names."""
        heap, objects = self._heap, list(frame.variables.values())
        if not self._view.is_library(frame):
            for namespace in (heap.namespace(frame.globals), heap.attributes(frame.self)):
                objects += (namespace[name] for name in frame.code.names & namespace.keys())
        return objects + frame.stack if index == 0 else objects

    def _read_behind(self, obj: int, depth: int) -> list[tuple[Claim, bool]]:
        """What the object stands for, each with whether a lease lies on the way."""
        heap, view = self._heap, self._view
        kinds = heap.type_of(obj).ancestry
        if not obj or depth > _DEEPEST_WRAPPER:
            return []
        found = [
            (c, False) for k in kinds & self._readers.keys() for c in self._readers[k](view, obj)
        ]
        found += (pair for inner in self._wrapped(obj) for pair in self._behind(inner, depth + 1))
        is_lease = not kinds.isdisjoint(self._leases)
        return [(claim, is_lease or leased) for claim, leased in found]

    def _wrapped(self, obj: int) -> Iterator[int]:
        heap, view = self._heap, self._view
        for kind in heap.type_of(obj).ancestry & self._wrappers.keys():
            way = self._wrappers[kind]
            inner = list(way(view, obj) if callable(way) else (heap.get(obj, path) for path in way))
            yield from (item for each in inner for item in heap.items(each, 8) or (each,))
        if heap.is_a(obj, "contextlib._GeneratorContextManagerBase"):
            if frame := view.frames.of_generator(heap.get(obj, "gen")):
                yield from (
                    *(entered.manager for entered in frame.entered),
                    *frame.variables.values(),
                )
        elif heap.is_a(obj, "contextlib._BaseExitStack"):
            for entry in heap.items(heap.get(obj, "_exit_callbacks"), _MOST_EXITS):
                yield from heap.items(entry)[1:]
        elif owner := heap.bound_to(obj):
            yield owner
