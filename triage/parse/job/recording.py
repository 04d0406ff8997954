"""One rank's flight recorder, from a file or from its memory."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from triage.model.job import (
    BATCH,
    DEFAULT_GROUP,
    EVERY_RANK,
    PAIRWISE,
    Collective,
    ProcessGroup,
)
from triage.model.snapshot import Frame
from triage.parse.job.operations import COALESCED, EQUALLY_SIZED, operation_in, peer_in


class Entry(Struct, frozen=True, gc=False):
    name: str  # `nccl:send 0->1`
    group: str | None
    number: int | None
    is_finished: bool
    size: int | None = None  # of its first input
    created: float | None = None  # in seconds
    timeout: float | None = None
    frames: tuple[Frame, ...] = ()

    @property
    def operation(self) -> str | None:
        return operation_in(self.name)


class History(Struct, frozen=True, gc=False):
    """Every collective of one group that the recorder still has."""

    numbers: Sequence[int]
    names: Sequence[str]


class Recording(Struct, frozen=True):
    entries: Sequence[Entry]  # the oldest unfinished ones and the latest, in their order
    groups: Mapping[str, ProcessGroup]
    histories: Mapping[str, History]
    queues: bool  # it is NCCL's, or of another backend that runs on a GPU
    world_size: int | None = None

    def call_of(self, entry: Entry) -> Collective:
        operation = entry.operation
        if operation not in PAIRWISE:
            size = entry.size if operation in EQUALLY_SIZED else None
            return Collective(operation, entry.group, entry.number, size=size)
        if self._is_in_batch(entry):  # its sends and receives all wait at once
            return Collective(BATCH, entry.group)
        return Collective(operation, entry.group, peer=self._peer(entry))

    def pending(self) -> Iterator[Entry]:
        """The parts of a coalesced call are never retired; only the entry that follows them is."""
        done_before = {
            entry.group: index
            for index, entry in enumerate(self.entries)
            if entry.is_finished and entry.operation == COALESCED
        }
        for index, entry in enumerate(self.entries):
            if not entry.is_finished and index > done_before.get(entry.group, -1):
                yield entry

    def progress(self) -> tuple[ProcessGroup, ...]:
        """Its groups, those with the oldest pending call first."""
        groups: dict[str, ProcessGroup] = {}
        for entry in self.pending():
            if entry.group is None or entry.group not in self.groups:
                continue
            group = groups.get(entry.group) or self.groups[entry.group]
            if entry.number is not None and entry.operation not in PAIRWISE:
                group = replace(group, finished=min(entry.number - 1, group.finished or 0))
            groups[entry.group] = replace(group, pending=group.pending or self.call_of(entry))
        return *groups.values(), *(g for g in self.groups.values() if g.name not in groups)

    def _is_in_batch(self, entry: Entry) -> bool:
        later = self.entries[self.entries.index(entry) :]
        others = (each for each in later if each.operation not in PAIRWISE)
        ending = next(others, None)
        return ending is not None and (ending.operation, ending.group) == (COALESCED, entry.group)

    def _peer(self, entry: Entry) -> int | None:
        index, group = peer_in(entry.name), self.groups.get(entry.group or "")
        members = group.members if group else None
        if members == EVERY_RANK or entry.group == DEFAULT_GROUP:
            return index
        return members[index] if members and index is not None and index < len(members) else None


def with_latest(group: ProcessGroup, history: History) -> ProcessGroup:
    """Until a pending entry says otherwise, all that was issued has finished."""
    number, operation = history.numbers[-1], operation_in(history.names[-1])
    return replace(group, issued=number, finished=number, latest=operation)
