"""The schemas of PyTorch's flight recorder, from 2.2 on -> Recording."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from triage.errors import TriageError
from triage.model.job import DEFAULT_GROUP, EVERY_RANK, PAIRWISE, ProcessGroup
from triage.model.snapshot import Frame
from triage.names import ranges
from triage.parse.job.operations import operation_in
from triage.parse.job.recording import Entry, History, Recording, with_latest
from triage.parse.limits import MOST_ENTRIES, MOST_RANKS

_COUNTER = re.compile("[0-9]{1,9}")
_LATEST_KEPT, _PENDING_KEPT, _DEEPEST = 64, 32, 200

Number = Annotated[int, Meta(ge=-1, le=(1 << 63) - 1)]
Text = Annotated[str, Meta(max_length=4096)]
Ranks = Annotated[
    tuple[Annotated[int, Meta(ge=0, lt=MOST_RANKS)], ...], Meta(max_length=MOST_RANKS)
]


class NoRecordingError(TriageError):
    """The file is sound, but holds something else."""


class _Entry(Struct, gc=False):
    """Frames and sizes are left unchecked, since those of few entries are needed."""

    profiling_name: Text
    pg_id: Number = 0
    process_group: tuple[Text, Text] | None = None  # from 2.4: its name and description
    collective_seq_id: Number | None = None  # from 2.4
    seq_id: Number | None = None  # before, and it counts sends and receives too
    is_p2p: bool = False
    retired: bool = False
    state: Text = ""
    time_created_ns: Number | None = None
    timeout_ms: Number | None = None
    input_sizes: Any = None
    frames: Any = None


class _Frame(Struct, frozen=True, gc=False):
    name: Text
    filename: Text
    line: Number


class _Group(Struct):
    ranks: str | Ranks = ()  # as JSON, in a string
    desc: Text = ""


class _Status(Struct):
    last_enqueued_collective: Number = -1
    last_completed_collective: Number = -1


class _File(Struct):
    entries: Annotated[list[_Entry], Meta(max_length=MOST_ENTRIES)] = []
    pg_config: dict[Text, _Group | Ranks] = {}  # 2.3 has lists, by `pg_id`
    pg_status: dict[Text, _Status] = {}


def recording_in_json(text: str, name: str) -> Recording:
    try:
        return recording_in(msgspec.json.decode(text), name)
    except (msgspec.DecodeError, RecursionError) as error:
        raise TriageError(f"{name} is a truncated or damaged flight recorder ({error}).") from error


def recording_in(data: object, name: str) -> Recording:
    if isinstance(data, list) and all(isinstance(e, dict) and "seq_id" in e for e in data[:1]):
        data = {"entries": data, "pg_config": {}}  # 2.2
    if not isinstance(data, dict) or "pg_config" not in data:
        raise NoRecordingError(f"{name} is no flight recorder")
    if isinstance(config := data["pg_config"], dict):
        data = data | {"pg_config": {str(key): value for key, value in config.items()}}
    try:
        return _recording(msgspec.convert(data, _File, strict=False))
    except msgspec.MsgspecError as error:
        raise TriageError(
            f"{name} is a damaged flight recorder, or over the limit of {MOST_ENTRIES:,} entries "
            f"or {MOST_RANKS:,} ranks ({error})."
        ) from error


def _recording(file: _File) -> Recording:
    entries = file.entries
    queues = not (entries[0].profiling_name.startswith("gloo") if entries else "" in file.pg_config)
    by_id: dict[int, list[_Entry]] = defaultdict(list)
    for entry in entries:
        by_id[entry.pg_id].append(entry)
    names = {number: _name_of(its[0], file) for number, its in by_id.items()}
    groups, world_size = _configured(file, queues)
    histories = {}
    for number, its in by_id.items():
        if (name := names[number]) is None:
            continue
        group = groups.get(name) or _from_entry(name, its[0], file, queues)
        if history := _history(its):
            histories[name] = history
        groups[name] = with_latest(group, history) if history else group
    for name, status in _statuses(file, names).items() if queues else ():
        if (
            name in groups and name not in histories
        ):  # only the unfinished entries were kept, or the ring is full
            issued, finished_up_to = (
                status.last_enqueued_collective,
                status.last_completed_collective,
            )
            groups[name] = replace(
                groups[name], issued=max(issued, 0), finished=max(finished_up_to, 0)
            )
    # NCCL also retires an entry that has timed out.
    by_state = queues and any(entry.state == "completed" for entry in entries)
    finished = [e.state == "completed" if by_state else e.retired for e in entries]
    frames: dict[_Frame, Frame] = {}
    kept = [
        _kept(entries[index], names[entries[index].pg_id], histories, finished[index], frames)
        for index in _worth_keeping(entries, finished)
    ]
    return Recording(kept, groups, histories, queues, world_size)


def _statuses(file: _File, names: Mapping[int, str | None]) -> dict[str, _Status]:
    """These go by a group's id. Ids and names both count up as groups are made."""
    keys = (*file.pg_config, *file.pg_status)
    if len(file.pg_config) != len(file.pg_status) or not all(map(_COUNTER.fullmatch, keys)):
        return {}
    paired = dict(
        zip(sorted(file.pg_status, key=int), sorted(file.pg_config, key=int), strict=True)
    )
    agrees = all(paired.get(str(number)) == name for number, name in names.items())
    return {name: file.pg_status[key] for key, name in paired.items()} if agrees else {}


def _worth_keeping(entries: Sequence[_Entry], finished: Sequence[bool]) -> list[int]:
    # What comes before a finished coalesced call has finished, though its entries do not say so.
    coalesced = [i for i, e in enumerate(entries) if e.profiling_name.endswith(":coalesced")]
    done_before = {entries[index].pg_id: index for index in coalesced if finished[index]}
    pending = [
        index
        for index, is_finished in enumerate(finished)
        if not is_finished and index > done_before.get(entries[index].pg_id, -1)
    ]
    return sorted({*pending[:_PENDING_KEPT], *range(len(entries))[-_LATEST_KEPT:]})


def _name_of(entry: _Entry, file: _File) -> str | None:
    """Before 2.4 a group has only an id, which differs from rank to rank."""
    if entry.process_group:
        return entry.process_group[0]
    if entry.pg_id == 0:
        return DEFAULT_GROUP
    members = file.pg_config.get(str(entry.pg_id))
    is_unique = isinstance(members, tuple) and list(file.pg_config.values()).count(members) == 1
    return f"of ranks {ranges(members)}" if is_unique and isinstance(members, tuple) else None


def _configured(file: _File, queues: bool) -> tuple[dict[str, ProcessGroup], int | None]:
    """gloo has one entry, with no name, whose ranks are the job's or none."""
    listed = {name: _members(config) for name, config in file.pg_config.items()}
    world = listed.get(DEFAULT_GROUP) or listed.get("", ())
    groups = {}
    for name, config in file.pg_config.items():
        if name and isinstance(config, _Group):
            members = EVERY_RANK if listed[name] == world else listed[name] or None
            groups[name] = ProcessGroup(name, config.desc or None, members, queues=queues)
    return groups, len(world) or None


def _members(config: _Group | tuple[int, ...]) -> tuple[int, ...]:
    ranks = config.ranks if isinstance(config, _Group) else config
    return _decoded(ranks) if isinstance(ranks, str) else ranks


@lru_cache(maxsize=1 << 10)
def _decoded(ranks: str) -> tuple[int, ...]:
    members: tuple[int, ...] = msgspec.json.decode(ranks or "[]", type=Ranks)
    return members


def _from_entry(name: str, entry: _Entry, file: _File, queues: bool) -> ProcessGroup:
    listed = file.pg_config.get(str(entry.pg_id))
    members = listed if isinstance(listed, tuple) else None
    description = entry.process_group[1] if entry.process_group else None
    members = EVERY_RANK if name == DEFAULT_GROUP else members
    return ProcessGroup(name, description or None, members, queues=queues)


def _history(entries: Sequence[_Entry]) -> History | None:
    """Before 2.4 the numbers of a group with sends differ from rank to rank, so it has none."""
    if entries[0].collective_seq_id is None:
        if any(operation_in(entry.profiling_name) in PAIRWISE for entry in entries):
            return None
        named = {entry.seq_id or 0: entry.profiling_name for entry in entries}
    else:
        named = {e.collective_seq_id or 0: e.profiling_name for e in entries if not e.is_p2p}
    # One object for each name, so that it is held and sent on only once.
    shared = {name: name for name in named.values()}
    return History(list(named), [shared[name] for name in named.values()]) if named else None


def _kept(
    entry: _Entry,
    group: str | None,
    histories: Mapping[str, History],
    is_finished: bool,
    frames: dict[_Frame, Frame],
) -> Entry:
    number = entry.seq_id if entry.collective_seq_id is None else entry.collective_seq_id
    stack = msgspec.convert(_first(entry.frames, _DEEPEST), list[_Frame])
    for frame in stack:
        if frame not in frames:
            frames[frame] = Frame(frame.name, file=frame.filename, line=frame.line, python=True)
    shapes = msgspec.convert(_first(entry.input_sizes, 1), list[list[Number]])
    return Entry(
        entry.profiling_name,
        group,
        number if group in histories and not entry.is_p2p else None,
        is_finished,
        size=min(math.prod(shapes[0][:16]), 1 << 62) if shapes else None,
        created=entry.time_created_ns / 1e9 if entry.time_created_ns else None,
        timeout=entry.timeout_ms / 1000 if entry.timeout_ms else None,
        frames=tuple(frames[frame] for frame in stack),
    )


def _first(items: object, most: int) -> list[object]:
    return list(items[:most]) if isinstance(items, list | tuple) else []
