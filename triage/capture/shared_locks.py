"""Which process has a file lock, or a mutex in shared memory."""

import os
import re

from msgspec.structs import replace

from triage.capture import procfs
from triage.capture.descriptors import Descriptor, Descriptors, target_of
from triage.capture.machine import Call
from triage.model import Reading

# bits/fcntl-linux.h
_SETLKW, _OFD_SETLKW = 7, 38


def waits_for_file(call: Call) -> bool:
    command = call.arguments[1] & 0xFFFFFFFF if call.name == "fcntl" else None
    return call.name == "flock" or command in (_SETLKW, _OFD_SETLKW)


def file_lock_reading(asker: Descriptor, call: Call, descriptors: Descriptors) -> Reading:
    """/proc/locks names whoever took a lock, who may be dead. fdinfo shows who has it now."""
    path = target_of(asker.folder, asker.number)
    # flock and fcntl do not see each other's locks, and a process's own POSIX locks never block it.
    sorts = "FLOCK" if call.name == "flock" else "POSIX|OFDLCK"
    is_posix = call.name == "fcntl" and call.arguments[1] & 0xFFFFFFFF == _SETLKW
    holders = {
        other.pid
        for other in descriptors.on(path)
        if (other.pid, other.number) != (asker.pid, asker.number)
        for sort in re.findall(rf"(?m)^lock:\s*\d+: ({sorts}) ", other.details)
        if not (other.pid == asker.pid and is_posix and sort == "POSIX")
    }
    name = path.removesuffix(" (deleted)")
    return Reading("file-lock", endpoint=name, peers=tuple(sorted(holders)), external=not holders)


def with_owners_process(reading: Reading, folder: str) -> Reading:
    """Of a process-shared mutex whose stored owner is not one of this process's threads."""
    shared = _shared_at(folder, reading.address or 0)
    # The id is one of the owner's PID namespace, which we can look up only if it is ours.
    if not (shared and reading.owner and _namespace(folder) == _namespace("/proc/self")):
        return replace(reading, owner=None)
    identity, path = shared
    if not (leader := procfs.status(reading.owner).get("Tgid")) or not procfs.is_alive(int(leader)):
        # Memory with a name may also be mapped in another container, whose ids mean nothing here.
        return replace(reading, owner_fate="exited", external=not path.endswith(" (deleted)"))
    if identity in procfs.text(f"/proc/{reading.owner}/maps"):
        return replace(reading, peers=(int(leader),), external=False)
    return replace(reading, owner=None)


def _shared_at(folder: str, address: int) -> tuple[str, str] | None:
    """The device and inode of the mapping, as `maps` prints them, and its path."""
    for line in procfs.text(f"{folder}/maps").splitlines():
        span, permissions, _, device, inode, *path = line.split(None, 5)
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end and permissions.endswith("s"):
            return f" {device} {inode} ", "".join(path)
    return None


def _namespace(folder: str) -> str | None:
    try:
        return os.readlink(f"{folder}/ns/pid")  # noqa: PTH115
    except OSError:
        return None
