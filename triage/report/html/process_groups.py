"""For each process group, the collective that each of its ranks has reached."""

from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from triage.explain.call_names import call_name, group_name
from triage.model.diagnosis import Diagnosis
from triage.model.job import ProcessGroup
from triage.model.snapshot import Process

_MOST_GROUPS, _MOST_ROWS = 64, 16


class Row(NamedTuple):
    processes: list[int]
    reached: str
    is_blamed: bool


class Progress(NamedTuple):
    name: str
    rows: list[Row]  # those that are furthest behind come first


def progress_of(diagnosis: Diagnosis) -> tuple[list[Progress], int]:
    """Also says how many were left out. The groups of the ranks to blame come first."""
    blamed = {index for group in diagnosis.ranks if group.odd for index in group.processes}
    by_group: dict[object, list[tuple[int, ProcessGroup]]] = defaultdict(list)
    for index in sorted(index for group in diagnosis.ranks for index in group.processes):
        for group in diagnosis.processes[index].process_groups:
            by_group[group.name, group.members].append((index, group))
    used = (each for each in by_group.values() if any(g.issued or g.pending for _, g in each))
    groups = [_progress(diagnosis, members, blamed) for members in used]
    groups.sort(key=lambda each: (not any(row.is_blamed for row in each.rows), not each.rows[1:]))
    return groups[:_MOST_GROUPS], len(groups[_MOST_GROUPS:])


def _progress(
    diagnosis: Diagnosis, members: list[tuple[int, ProcessGroup]], blamed: set[int]
) -> Progress:
    alike: dict[tuple[str, bool], list[int]] = defaultdict(list)
    for index, group in sorted(members, key=lambda pair: pair[1].finished or 0):
        alike[_reached(diagnosis.processes[index], group), index in blamed].append(index)
    rows = [Row(indexes, *key) for key, indexes in alike.items()]
    described = max((group for _, group in members), key=lambda group: bool(group.description))
    return Progress(group_name(described), rows[:_MOST_ROWS])


def _reached(process: Process, group: ProcessGroup) -> str:
    calls = (thread.collective for thread in process.threads if thread.collective)
    failed = (call for call in calls if call.group == group.name and call.number is not None)
    if call := next(failed, group.pending):
        words = f"in {call_name(replace(call, group=None), process)}"
        is_ahead = call.number is not None and (group.issued or 0) > call.number
        return words + f"; issued up to {group.issued}" * is_ahead
    if not group.issued:
        return "issued none"
    return f"issued {group.latest or 'collective'} {group.issued}, and no later one"
