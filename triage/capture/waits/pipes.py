"""Which processes have the other end of a pipe."""

import os
import re

from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptor, Descriptors, open_by
from triage.model.snapshot import Reading


def pipe_reading(pipe: str, reads: bool, descriptors: Descriptors) -> Reading:
    ends = descriptors.on(pipe)
    peers = other_ends(ends, reads)
    external = not peers or _may_be_hidden([end.pid for end in ends], descriptors.hidden)
    inode = int(pipe.removeprefix("pipe:[").removesuffix("]"))
    return Reading("pipe-read" if reads else "pipe-write", inode, peers=peers, external=external)


def other_ends(ends: list[Descriptor], reads: bool) -> tuple[int, ...]:
    same_way = os.O_RDONLY if reads else os.O_WRONLY
    return tuple(sorted({end.pid for end in ends if _access(end) != same_way}))


def _access(descriptor: Descriptor) -> int:
    flags = re.search(r"flags:\s*(\d+)", descriptor.details)
    return int(flags[1], 8) & os.O_ACCMODE if flags else os.O_RDWR


def _may_be_hidden(known: list[int], hidden: set[int]) -> bool:
    """Whether an end could be where we cannot see it, given the processes that have one."""
    # With hidepid such a process is missing from /proc, but not from its parent's children.
    family = procfs.with_descendants(known)
    if any(p in hidden or not procfs.status(p) or _has_descriptors_in_flight(p) for p in family):
        return True
    sessions, users = set(map(procfs.session, known)), set(map(_user, known))
    oldest = min(map(procfs.start_time, known), default=0)
    # One that has left the family keeps its session, or at least its real user.
    younger = (pid for pid in hidden if procfs.start_time(pid) >= oldest)
    return any(procfs.session(pid) in sessions or _user(pid) in users for pid in younger)


def _has_descriptors_in_flight(pid: int) -> bool:
    """They were sent to one of its unix sockets, and are no process's until it receives them."""
    return any(re.search(r"(?m)^scm_fds:\s*[1-9]", each.details) for each in open_by(pid))


def _user(pid: int) -> str:
    return procfs.status(pid).get("Uid", "").partition("\t")[0]
