"""A `poll`, `select` or `epoll_wait` on pipes alone, which only their other ends can end."""

import re
import select
import struct

from msgspec.structs import replace

from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptors, target_of
from triage.capture.linux.machine import Call
from triage.capture.linux.memory import Memory
from triage.capture.waits.pipes import pipe_reading
from triage.model.snapshot import Reading

POLLS = ("poll", "ppoll", "select", "epoll")
_MOST_DESCRIPTORS = 64  # more than that is a server's
_POLLFD = struct.Struct("ih2x")  # struct pollfd: fd, events, revents
_FD_SETSIZE = 1024
_EPOLL_ENTRY = re.compile(r"^tfd:\s*(\d+) events:\s*([0-9a-f]+)", re.M)

Watched = list[tuple[int, bool]]  # each descriptor, and whether it is watched for reading


def poll_reading(
    plain: Reading, call: Call, folder: str, memory: Memory, descriptors: Descriptors
) -> Reading:
    watched = _watched(call, folder, memory)
    if not 0 < len(watched) <= _MOST_DESCRIPTORS:
        return plain
    targets = [(target_of(folder, number), reads) for number, reads in watched]
    if not all(target.startswith("pipe:") for target, _ in targets):
        return plain
    pipes = [pipe_reading(target, reads, descriptors) for target, reads in targets]
    if any(pipe.external for pipe in pipes):
        return plain
    return replace(plain, peers=tuple(sorted({pid for pipe in pipes for pid in pipe.peers})))


def _watched(call: Call, folder: str, memory: Memory) -> Watched:
    first, second, third = call.arguments[:3]
    if call.name == "select":
        count = min(first & 0xFFFFFFFF, _FD_SETSIZE)
        readers, writers = _fd_set(memory, second, count), _fd_set(memory, third, count)
        return [(number, number in readers) for number in readers | writers]
    if call.name == "epoll":
        listed = _EPOLL_ENTRY.findall(procfs.text(f"{folder}/fdinfo/{first & 0xFFFFFFFF}"))
        return [(int(number), not int(events, 16) & select.EPOLLOUT) for number, events in listed]
    size = _POLLFD.size * min(second, _MOST_DESCRIPTORS + 1)
    entries = _POLLFD.iter_unpack(memory.read(first, size).ljust(size, b"\0"))
    return [(number, not events & select.POLLOUT) for number, events in entries if number >= 0]


def _fd_set(memory: Memory, address: int, count: int) -> set[int]:
    bits = int.from_bytes(memory.read(address, (count + 7) // 8), "little") if address else 0
    return {number for number in range(count) if bits >> number & 1}
