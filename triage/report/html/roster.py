"""Every thread's ids and name, packed so that a hundred thousand fit in a page."""

from collections.abc import Collection, Sequence
from itertools import groupby
from operator import sub

import msgspec

from triage.model.diagnosis import Diagnosis, ThreadRef
from triage.model.snapshot import Process, Thread
from triage.names import printable, process_label

_MOST_THREADS = 250_000
_LONGEST_NAME = 200
_LARGEST_EXACT = 1 << 52  # in JavaScript
_NONE = -1

Packed = list[int | tuple[int, int]]


class Roster(msgspec.Struct):
    """A column for each field, with a place in it for each listed thread. data.js unpacks it."""

    process: Packed
    index: Packed
    number: Packed
    tid: Packed
    pthread: Packed
    tasks: Packed  # how many tasks it stands for; 0 for a thread
    name: Packed  # in `names`
    group: list[int]
    names: list[str]
    processes: dict[int, tuple[str, int | None, int | None, str]]  # label, pid, rank, host
    several_processes: bool
    unlisted: int


def roster_of(
    diagnosis: Diagnosis, groups: list[list[int]], needed: Collection[ThreadRef], room: int
) -> Roster:
    """Lists as many threads as fit in `room` bytes, and the needed ones in any case."""
    most = min(sum(map(len, groups)), _MOST_THREADS)
    while True:
        roster = _first_threads(diagnosis, groups, needed, most)
        size = encoded_size(msgspec.json.encode(roster))
        if size <= room or not most:
            return roster
        most = int(most * min(0.9, 0.9 * room / size))


def encoded_size(data: bytes) -> int:
    """Once it is escaped for HTML."""
    return len(data) + 3 * (data.count(b"<") + data.count(b">")) + 4 * data.count(b"&")


def _first_threads(
    diagnosis: Diagnosis, groups: list[list[int]], needed: Collection[ThreadRef], most: int
) -> Roster:
    extra: dict[int, list[int]] = {}
    for ref in sorted(needed):
        extra.setdefault(ref.process, []).append(ref.thread)
    owners: list[int] = []
    indexes: list[int] = []
    homes: list[int] = []
    threads: list[Thread] = []
    for number, process in enumerate(diagnosis.processes):
        count = max(0, min(len(process.threads), most - len(threads)))
        chosen = [*range(count), *(index for index in extra.get(number, ()) if index >= count)]
        owners += [number] * len(chosen)
        indexes += chosen
        homes += map(groups[number].__getitem__, chosen)
        threads += map(process.threads.__getitem__, chosen)
    names: dict[str | None, int] = {}
    return Roster(
        process=_packed(owners),
        index=_packed(indexes),
        number=_packed_ids([thread.number for thread in threads]),
        tid=_packed_ids([thread.tid for thread in threads]),
        pthread=_packed_ids([thread.pthread for thread in threads]),
        tasks=_packed([1 + thread.task.unlisted if thread.task else 0 for thread in threads]),
        name=_packed([names.setdefault(thread.name, len(names)) for thread in threads]),
        group=homes,
        names=[_name(name) for name in names],
        processes={n: _process(diagnosis.processes, n) for n in dict.fromkeys(owners)},
        several_processes=len(diagnosis.processes) > 1,
        unlisted=sum(map(len, groups)) - len(threads),
    )


def _process(processes: Sequence[Process], index: int) -> tuple[str, int | None, int | None, str]:
    process = processes[index]
    return _name(process_label(processes, index)), process.pid, process.rank, _name(process.host)


def _name(name: str | None) -> str:
    text = printable(name or "").replace("\n", " ")
    return text[:_LONGEST_NAME] + "…" * (len(text) > _LONGEST_NAME)


def _packed_ids(ids: list[int | None]) -> Packed:
    return _packed([_NONE if n is None or not 0 <= n < _LARGEST_EXACT else n for n in ids])


def _packed(values: list[int]) -> Packed:
    """The step from each value to the next; `(step, count)` where one repeats."""
    steps = groupby(map(sub, values, [0, *values]))
    return [step if (count := len(list(run))) == 1 else (step, count) for step, run in steps]
