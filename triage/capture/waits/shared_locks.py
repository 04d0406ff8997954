"""Which process has a file lock, or a mutex in shared memory."""

import fcntl
import math
import os
import re
from typing import NamedTuple

from msgspec.structs import replace

from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptor, Descriptors, open_by, target_of
from triage.capture.linux.machine import Call
from triage.capture.linux.memory import Memory
from triage.model.snapshot import Reading

# bits/fcntl-linux.h
_SETLKW, _OFD_SETLKW = 7, 38
# `lock:	1: POSIX  ADVISORY  WRITE 4242 fe:00:1234 0 EOF`
_HELD = re.compile(r"(?m)^lock:\s*\d+: (FLOCK|POSIX|OFDLCK) +\w+ +(\w+) \S+ \S+ (\d+) (\d+|EOF)$")


class _FileLock(NamedTuple):
    sort: str
    exclusive: bool
    first: int
    last: float


def waits_for_file(call: Call) -> bool:
    command = call.arguments[1] & 0xFFFFFFFF if call.name == "fcntl" else None
    return call.name == "flock" or command in (_SETLKW, _OFD_SETLKW)


def file_lock_reading(
    asker: Descriptor, call: Call, memory: Memory, descriptors: Descriptors
) -> Reading:
    """/proc/locks names whoever took a lock, who may be dead. fdinfo shows who has it now."""
    path, wanted = target_of(asker.folder, asker.number), _wanted(asker, call, memory)
    holders = {
        other.pid
        for other in descriptors.locking(asker)
        for held in _locks_of(other)
        if wanted and _conflict(wanted, held) and not _is_own(asker, wanted, other, held)
    }
    return Reading(
        "file-lock",
        endpoint=path.removesuffix(" (deleted)"),
        peers=tuple(sorted(holders)),
        external=not holders,
        one_of_several=any(_locks_held_by(pid) > 1 for pid in holders),
    )


def polled_file_reading(reading: Reading, pid: int, descriptors: Descriptors) -> Reading:
    """A thread that sleeps between tries names no file, so it is the one that is write-locked."""
    files = {target_of(each.folder, each.number): each for each in open_by(pid)}
    holders = {
        path: {
            other.pid
            for other in descriptors.locking(file)
            if any(h.exclusive for h in _locks_of(other))
        }
        for path, file in files.items()
        if path.startswith("/")
    }
    locked = [path for path in holders if holders[path]]
    if len(locked) != 1:
        return reading
    return replace(reading, endpoint=locked[0], peers=tuple(sorted(holders[locked[0]])))


def _wanted(asker: Descriptor, call: Call, memory: Memory) -> _FileLock | None:
    if call.name == "flock":
        return _FileLock("FLOCK", not call.arguments[1] & fcntl.LOCK_SH, 0, math.inf)
    kind, whence, start, length = memory.unpack("2h4x2q", call.arguments[2])  # struct flock
    if whence == os.SEEK_CUR and (position := re.search(r"pos:\s*(\d+)", asker.details)):
        start += int(position[1])
    elif whence != os.SEEK_SET:
        return None  # the file's size at the time of the call is not known
    sort = "POSIX" if call.arguments[1] & 0xFFFFFFFF == _SETLKW else "OFDLCK"
    last = math.inf if not length else start + max(length, 0) - 1
    return _FileLock(sort, kind == fcntl.F_WRLCK, start + min(length, 0), last)


def _locks_of(descriptor: Descriptor) -> list[_FileLock]:
    return [
        _FileLock(sort, mode == "WRITE", int(first), math.inf if last == "EOF" else int(last))
        for sort, mode, first, last in _HELD.findall(descriptor.details)
    ]


def _conflict(wanted: _FileLock, held: _FileLock) -> bool:
    """flock and fcntl do not see each other's locks."""
    overlap = wanted.first <= held.last and held.first <= wanted.last
    same_family = (wanted.sort == "FLOCK") == (held.sort == "FLOCK")
    return same_family and overlap and (wanted.exclusive or held.exclusive)


def _is_own(asker: Descriptor, wanted: _FileLock, other: Descriptor, held: _FileLock) -> bool:
    """A POSIX lock is the process's. The others are the open file's."""
    same_owner = held.sort == "POSIX" or other.number == asker.number
    return other.pid == asker.pid and wanted.sort == held.sort and same_owner


def _locks_held_by(pid: int) -> int:
    return sum(len(_locks_of(descriptor)) for descriptor in open_by(pid))


def with_owners_process(reading: Reading, folder: str, memory: Memory) -> Reading:
    """Finds the process of a shared mutex's owner, which is not one of this process's threads."""
    shared = memory.mapping_at(reading.address or 0)
    # The id is one of the owner's PID namespace, which we can look up only if it is ours.
    if not (shared and reading.owner and _namespace(folder) == _namespace("/proc/self")):
        return replace(reading, owner=None)
    if not (leader := procfs.status(reading.owner).get("Tgid")) or not procfs.is_alive(int(leader)):
        # Memory with a name may also be mapped in another container, whose ids mean nothing here.
        # A System V segment shows as deleted, but has its key.
        has_name = shared.path.startswith("/SYSV") or not shared.path.endswith(" (deleted)")
        return replace(reading, owner_fate="exited", external=has_name)
    if procfs.maps_file(reading.owner, shared.file_id):
        return replace(reading, peers=(int(leader),), external=False)
    return replace(reading, owner=None)


def _namespace(folder: str) -> str | None:
    try:
        return os.readlink(f"{folder}/ns/pid")  # noqa: PTH115
    except OSError:
        return None
