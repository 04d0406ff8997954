"""Reads c10d::FlightRecorder from a rank's memory, where it passes a check of its layout.

The offsets are those of PyTorch 2.13 with libstdc++, from c10d/FlightRecorder.hpp.
"""

import math
import re
import struct
from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from triage.capture.elf.image import Image
from triage.capture.elf.symbol_table import local_address
from triage.capture.linux.memory import Memory
from triage.model.job import ProcessGroup
from triage.names import base_name
from triage.parse.job.recording import Entry, History, Recording, with_latest

# `FlightRecorder<Event>::get()::instance`, by the library that has it.
_INSTANCE = "_ZZN4c10d14FlightRecorderI{}E3getEvE8instance"
_EVENTS = {
    "libtorch_cpu.so": ["N3c105EventE"],
    "libtorch_cuda.so": ["N3c104cuda9CUDAEventE", "N2at4cuda9CUDAEventE"],
}
# entries_ (its begin, end and capacity), max_entries_, next_ and id_
_RECORDER, _RECORDER_FIELDS = 48, "6Q"
_ENTRY_SIZE = 512
# In an Entry. libstdc++ lays a tuple out backwards, so the description comes before the name.
_DESCRIPTION, _GROUP, _NUMBER, _NAME, _IS_PAIRWISE = 24, 56, 88, 112, 192
_INPUT_DIMENSIONS, _SIZES, _RETIRED = 240, 384, 504
_OPERATION = re.compile(r"[a-z]\w*:[\w<> -]+")
_MOST_ENTRIES, _LONGEST_TEXT, _MOST_DIMENSIONS = 2000, 200, 16
_LATEST_KEPT = 8


class UnknownLayoutError(Exception):
    pass


def recordings_in(image: Image, groups: Mapping[str, ProcessGroup]) -> list[Recording]:
    """gloo and NCCL each have a recorder, once they have been used."""
    instances = {}
    for module in (each for each in image.modules if base_name(each.path) in _EVENTS):
        names = (_INSTANCE.format(event) for event in _EVENTS[base_name(module.path)])
        found = (local_address(module.file, name) for name in names if module.file)
        if (address := next(filter(None, found), None)) is None:
            raise UnknownLayoutError
        instances[module.bias + address] = "cuda" in base_name(module.path)
    recorders = ((image.memory.u64(at), queues) for at, queues in instances.items())
    return [_recording(image.memory, at, groups, queues) for at, queues in recorders if at]


def _recording(
    memory: Memory, recorder: int, known: Mapping[str, ProcessGroup], queues: bool
) -> Recording:
    rows = _rows(memory, recorder)
    by_group: dict[bytes, list[bytes]] = defaultdict(list)
    for row in rows:
        by_group[_text(memory, row, _GROUP)].append(row)
    groups = {}
    for name, its in ((key.decode(errors="replace"), its) for key, its in by_group.items()):
        description = _text(memory, its[0], _DESCRIPTION).decode(errors="replace")
        group = replace(known.get(name) or ProcessGroup(name), queues=queues)
        groups[name] = replace(group, description=description or None)
        if last := next((row for row in reversed(its) if not row[_IS_PAIRWISE]), None):
            entry = _entry(memory, last)
            groups[name] = with_latest(groups[name], History([entry.number or 0], [entry.name]))
    # The parts of a coalesced call are never retired, so the entry after a pending one counts too.
    pending = [index for index, row in enumerate(rows) if not row[_RETIRED]]
    kept = {*pending, *(index + 1 for index in pending), *range(len(rows))[-_LATEST_KEPT:]}
    entries = [_entry(memory, rows[index]) for index in sorted(kept) if index < len(rows)]
    return Recording(entries, groups, {}, queues)


def _rows(memory: Memory, recorder: int) -> list[bytes]:
    """The latest entries of the ring, in their order."""
    begin, end, _, capacity, following, count = memory.unpack(
        _RECORDER_FIELDS, recorder + _RECORDER
    )
    held, remainder = divmod(end - begin, _ENTRY_SIZE)
    if remainder or not 0 <= held <= min(capacity, count) or following > held:
        raise UnknownLayoutError
    newest = following or held
    older = min(held - newest, max(_MOST_ENTRIES - newest, 0))
    spans = ((held - older, held), (max(newest - _MOST_ENTRIES, 0), newest))
    data = b"".join(
        memory.read(begin + low * _ENTRY_SIZE, (high - low) * _ENTRY_SIZE) for low, high in spans
    )
    return [
        data[at : at + _ENTRY_SIZE] for at in range(0, len(data) - _ENTRY_SIZE + 1, _ENTRY_SIZE)
    ]


def _entry(memory: Memory, row: bytes) -> Entry:
    name = _text(memory, row, _NAME).decode(errors="replace")
    if not _OPERATION.fullmatch(name) or row[_RETIRED] > 1 or row[_IS_PAIRWISE] > 1:
        raise UnknownLayoutError
    dimensions = _small_vector(memory, row, _INPUT_DIMENSIONS)
    sizes = _small_vector(memory, row, _SIZES)
    return Entry(
        name,
        _text(memory, row, _GROUP).decode(errors="replace"),
        None if row[_IS_PAIRWISE] else struct.unpack_from("<q", row, _NUMBER)[0],
        is_finished=bool(row[_RETIRED]),
        size=math.prod(sizes[: dimensions[0]]) % (1 << 62) if dimensions else None,
    )


def _text(memory: Memory, row: bytes, offset: int) -> bytes:
    """A std::string is a pointer and a length; a short one's text follows them."""
    address, length = struct.unpack_from("<2Q", row, offset)
    if length < 16:
        return row[offset + 16 : offset + 16 + length]
    return memory.read(address, min(length, _LONGEST_TEXT))


def _small_vector(memory: Memory, row: bytes, offset: int) -> tuple[int, ...]:
    address, count = struct.unpack_from("<QI", row, offset)
    return memory.unpack(f"{min(count, _MOST_DIMENSIONS)}q", address)
