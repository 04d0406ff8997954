"""Which processes have a pipe, a socket or a file open."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from triage.capture.linux import procfs


class Descriptor(NamedTuple):
    pid: int
    folder: str
    number: int

    @property
    def details(self) -> str:
        return procfs.text(f"{self.folder}/fdinfo/{self.number}")

    @property
    def file_id(self) -> str | None:
        """Its device and inode, as a lock on it is listed. Linux gives the inode from 5.14."""
        ids = dict(re.findall(r"(?m)^(mnt_id|ino):\s*(\d+)", self.details))
        mounts = procfs.text(f"{self.folder}/mountinfo")
        device = re.search(rf"(?m)^{ids.get('mnt_id')} \d+ (\d+):(\d+) ", mounts)
        if not (device and "ino" in ids):
            return None
        return f"{int(device[1]):02x}:{int(device[2]):02x}:{ids['ino']}"


class _Scan(NamedTuple):
    by_target: dict[str, list[Descriptor]]
    hidden: set[int]


def target_of(folder: str, descriptor: int) -> str:
    """`pipe:[7]`, `socket:[8]` or a path; empty if it is closed."""
    with suppress(OSError):
        return os.readlink(f"{folder}/fd/{descriptor}")  # noqa: PTH115
    return ""


def open_by(pid: int) -> list[Descriptor]:
    return [Descriptor(pid, f"/proc/{pid}", number) for number in procfs.descriptors(pid)]


class Descriptors:
    """Scans /proc at most once, and only if some thread is blocked on one."""

    def __init__(self) -> None:
        self._tables: dict[tuple[str, str], list[list[str]]] = {}

    def sockets(self, folder: str, table: str) -> list[list[str]]:
        """The rows of a table such as /proc/net/tcp, in that process's network namespace."""
        if (folder, table) not in self._tables:
            lines = procfs.text(f"{folder}/net/{table}").splitlines()[1:]
            self._tables[folder, table] = [line.split() for line in lines]
        return self._tables[folder, table]

    def on(self, target: str) -> list[Descriptor]:
        return self._scan.by_target.get(target, [])

    def locking(self, file: Descriptor) -> list[Descriptor]:
        """Those that may lock this file. It can have several paths, and a path several files."""
        if file_id := file.file_id:
            return self._with_locks.get(file_id, [])
        return self.on(target_of(file.folder, file.number))

    @cached_property
    def _with_locks(self) -> dict[str, list[Descriptor]]:
        by_file = defaultdict(list)
        for target, descriptors in self._scan.by_target.items():
            for each in descriptors if target.startswith("/") else ():
                if lock := re.search(r"(?m)^lock:.* (\w+:\w+:\d+) ", each.details):
                    by_file[lock[1]].append(each)
        return by_file

    @property
    def hidden(self) -> set[int]:
        """The processes whose descriptors we may not see."""
        return self._scan.hidden

    @cached_property
    def _scan(self) -> _Scan:
        scan = _Scan(defaultdict(list), set())
        for pid in procfs.all_pids():
            try:
                for target, descriptor in _open_in(pid):
                    scan.by_target[target].append(descriptor)
            except PermissionError:
                if procfs.is_alive(pid) and procfs.command_line(f"/proc/{pid}"):
                    scan.hidden.add(pid)
        return scan


def _open_in(pid: int) -> list[tuple[str, Descriptor]]:
    found: list[tuple[str, Descriptor]] = []
    # A process whose main thread has exited shows its files under the other threads only.
    for folder in (f"/proc/{pid}/task/{tid}" for tid in procfs.thread_ids(pid)[:2]):
        with suppress(FileNotFoundError, ProcessLookupError):
            for number in os.listdir(f"{folder}/fd") if not found else ():  # noqa: PTH208
                with suppress(FileNotFoundError, ProcessLookupError):
                    target = os.readlink(f"{folder}/fd/{number}")  # noqa: PTH115
                    found.append((target, Descriptor(pid, folder, int(number))))
    return found
