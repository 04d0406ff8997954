"""Compares the recorders of a job, to find the call in which each rank stands.

That is its oldest entry that cannot have finished. The later ones are fallout. gloo retires an
entry that fails, so there only the other ranks' entries show it.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from triage.model.job import Collective, ProcessGroup
from triage.model.snapshot import Frame
from triage.parse.job.operations import COALESCED, operation_in
from triage.parse.job.recording import Entry, History, Recording

GroupKey = tuple[str, tuple[int, ...] | None]  # groups that were split may share a name
_FALLOUT = 8  # entries; a rank that has finished more than these since a call was not stuck in it


class Position(NamedTuple):
    call: Collective | None  # None: it was in no call that its recorder shows
    frames: tuple[Frame, ...]  # of that call, or else of its latest
    groups: tuple[ProcessGroup, ...]
    came_late: bool  # it made a call only when the others had given up on it


def positions_of(recordings: Mapping[int, Recording]) -> dict[int, Position]:
    first_calls = _first_calls(recordings)
    in_time = {rank: _without_late_calls(each, first_calls) for rank, each in recordings.items()}
    comparison = _Comparison(in_time)
    return {
        rank: comparison.position_of(each, came_late=each is not recordings[rank])
        for rank, each in in_time.items()
    }


def _key(recording: Recording, name: str | None) -> GroupKey:
    group = recording.groups.get(name or "")
    return name or "", group.members if group else None


def _first_calls(recordings: Mapping[int, Recording]) -> dict[tuple[GroupKey, int], float]:
    """When each collective was first called."""
    first: dict[tuple[GroupKey, int], float] = {}
    for recording in recordings.values():
        for entry in recording.entries:
            if entry.created and entry.number is not None and not recording.queues:
                key = _key(recording, entry.group), entry.number
                first[key] = min(entry.created, first.get(key, entry.created))
    return first


def _without_late_calls(
    recording: Recording, first_calls: Mapping[tuple[GroupKey, int], float]
) -> Recording:
    """The recording as it was when the others timed out."""

    def is_late(entry: Entry) -> bool:
        first = first_calls.get((_key(recording, entry.group), entry.number or 0))
        return bool(first and entry.timeout and (entry.created or 0) - first >= entry.timeout)

    latest = range(len(recording.entries))[-_FALLOUT:]  # else a host's clock is wrong
    late = [index for index, entry in enumerate(recording.entries) if is_late(entry)]
    if not late or late[0] not in latest or late[0] == 0:
        return recording
    groups = dict(recording.groups)
    for entry in reversed(recording.entries[late[0] :]):
        if entry.group in groups and entry.number:
            before = entry.number - 1
            groups[entry.group] = replace(
                groups[entry.group], issued=before, finished=before, latest=None
            )
    return replace(recording, entries=recording.entries[: late[0]], groups=groups)


class _Comparison:
    def __init__(self, recordings: Mapping[int, Recording]) -> None:
        histories: dict[GroupKey, list[History]] = defaultdict(list)
        sizes: dict[tuple[GroupKey, int], set[int]] = defaultdict(set)
        self._issued_by_all: dict[GroupKey, int] = {}
        for recording in recordings.values():
            for name, history in recording.histories.items():
                key, issued = _key(recording, name), recording.groups[name].issued or 0
                self._issued_by_all[key] = min(issued, self._issued_by_all.get(key, issued))
                if history not in histories[key][-4:]:
                    histories[key].append(history)
            for entry in recording.entries:
                if entry.number and (size := recording.call_of(entry).size) is not None:
                    sizes[_key(recording, entry.group), entry.number].add(size)
        self._mismatches = {key: _first_mismatch(each) for key, each in histories.items()}
        for (key, number), seen in sizes.items():
            if len(seen) > 1:
                self._mismatches[key] = min(number, self._mismatches.get(key) or number)

    def position_of(self, recording: Recording, came_late: bool) -> Position:
        groups, entries = recording.progress(), recording.entries
        if call := self._mismatch_before_entries(recording):
            return Position(call, (), groups, came_late)
        pending = next(recording.pending(), None)
        for index, entry in enumerate(entries):
            if entry is pending or self._has_failed(recording, entry):
                finished_since = sum(each.is_finished for each in entries[index:])
                call = replace(recording.call_of(entry), was_left=finished_since > _FALLOUT)
                return Position(call, entry.frames, groups, came_late)
        return Position(None, entries[-1].frames if entries else (), groups, came_late)

    def _has_failed(self, recording: Recording, entry: Entry) -> bool:
        key = _key(recording, entry.group)
        if entry.number is None or key not in self._issued_by_all:
            return False
        is_unanswered = not recording.queues and entry.number > self._issued_by_all[key]
        return is_unanswered or entry.number == self._mismatches[key]

    def _mismatch_before_entries(self, recording: Recording) -> Collective | None:
        """A slip from so long ago that only its name was kept."""
        for name, history in recording.histories.items():
            number = self._mismatches[_key(recording, name)]
            kept = (e.number for e in recording.entries if e.group == name and e.number is not None)
            if number and number in history.numbers and number < next(kept, 1 << 63):
                operation = operation_in(history.names[history.numbers.index(number)])
                return Collective(operation, name, number, was_left=True)
        return None


def _first_mismatch(histories: list[History]) -> int | None:
    operations: dict[int, str | None] = {}
    differing = []
    for history in histories if histories[1:] else ():
        for number, name in zip(history.numbers, history.names, strict=True):
            operation = operation_in(name)
            if operation != COALESCED and operations.setdefault(number, operation) != operation:
                differing.append(number)
                break
    return min(differing, default=None)
