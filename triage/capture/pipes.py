"""Which processes have the ends of a pipe."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Literal, NamedTuple

from triage.capture import procfs

End = Literal["read", "write"]


class _Scan(NamedTuple):
    holders: dict[tuple[str, End], set[int]]
    hidden: set[int]  # processes whose descriptors we may not see


def pipe_of(folder: str, descriptor: int) -> str | None:
    with suppress(OSError):
        target = os.readlink(f"{folder}/fd/{descriptor}")  # noqa: PTH115
        return target if target.startswith("pipe:") else None
    return None


class Pipes:
    """Scans /proc at most once, and only if some thread is blocked on a pipe."""

    def holders(self, pipe: str, end: End) -> tuple[int, ...]:
        return tuple(sorted(self._scan.holders.get((pipe, end), ())))

    def may_be_hidden(self, pipe: str) -> bool:
        """Whether a process that we may not look into could have inherited it."""
        known = [*self.holders(pipe, "read"), *self.holders(pipe, "write")]
        # With hidepid such a process is missing from /proc, but not from its parent's children.
        family = procfs.with_descendants(known)
        if any(pid in self._scan.hidden or not procfs.status(pid) for pid in family):
            return True
        if any(map(_has_descriptors_in_flight, family)):
            return True
        sessions = {procfs.session(pid) for pid in known}
        users = {_user(pid) for pid in known}
        oldest = min(map(procfs.start_time, known), default=0)
        # One that has left the family keeps its session, or at least its real user.
        return any(
            procfs.start_time(pid) >= oldest
            and (procfs.session(pid) in sessions or _user(pid) in users)
            for pid in self._scan.hidden
        )

    @cached_property
    def _scan(self) -> _Scan:
        scan = _Scan(defaultdict(set), set())
        for pid in procfs.all_pids():
            try:
                for end in _ends_of(pid):
                    scan.holders[end].add(pid)
            except PermissionError:
                if procfs.is_alive(pid) and procfs.command_line(f"/proc/{pid}"):
                    scan.hidden.add(pid)
        return scan


def _ends_of(pid: int) -> list[tuple[str, End]]:
    ends: list[tuple[str, End]] = []
    # A process whose main thread has exited shows its files under the other threads only.
    for folder in (f"/proc/{pid}/task/{tid}" for tid in procfs.thread_ids(pid)[:2]):
        descriptors: list[str] = []
        with suppress(FileNotFoundError, ProcessLookupError):
            descriptors = os.listdir(f"{folder}/fd")  # noqa: PTH208
        for descriptor in descriptors:
            with suppress(FileNotFoundError, ProcessLookupError):
                target = os.readlink(f"{folder}/fd/{descriptor}")  # noqa: PTH115
                if target.startswith("pipe:"):
                    ends += [(target, end) for end in _directions(folder, descriptor)]
        if descriptors:
            break
    return ends


def _directions(folder: str, descriptor: str) -> list[End]:
    flags = re.search(r"flags:\s*(\d+)", procfs.text(f"{folder}/fdinfo/{descriptor}"))
    access = int(flags[1], 8) & os.O_ACCMODE if flags else os.O_RDWR
    one_way: dict[int, list[End]] = {os.O_RDONLY: ["read"], os.O_WRONLY: ["write"]}
    return one_way.get(access, ["read", "write"])


def _has_descriptors_in_flight(pid: int) -> bool:
    """They were sent to one of its unix sockets, and are no process's until it receives them."""
    details = (procfs.text(f"/proc/{pid}/fdinfo/{each}") for each in procfs.descriptors(pid))
    return any(re.search(r"(?m)^scm_fds:\s*[1-9]", text) for text in details)


def _user(pid: int) -> str:
    return procfs.status(pid).get("Uid", "").partition("\t")[0]
