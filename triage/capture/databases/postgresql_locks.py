"""Reads whom a PostgreSQL backend waits for, as `pg_blocking_pids` would say.

The server exports `MyProc` and its settings, even when stripped. PGPROC changes with each release,
so its fields are found by what they point to. LOCK and PROCLOCK, of storage/lock.h, have begun as
below since 9.6, and each link is checked as it is followed.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from triage.capture.elf.modules import modules_in
from triage.capture.elf.symbol_table import exported_address
from triage.capture.linux import procfs
from triage.capture.linux.memory import Memory

_PGPROC_WORDS = 64  # waitLock, waitProcLock and waitLockMode lie in a row among these
_FIRST_PROCLOCK = 32  # LOCK.procLocks.next
_LINK = 32  # PROCLOCK.lockLink
_PROCLOCK = "2Q8xI12xQ"  # tag.myLock, tag.myProc, holdMask, lockLink.next
_MOST_PROCLOCKS = 2000
# LockConflicts of lmgr/lock.c: for each mode, from AccessShare to AccessExclusive, those that
# exclude it.
_CONFLICTS = {
    1: {8},
    2: {7, 8},
    3: {5, 6, 7, 8},
    4: {4, 5, 6, 7, 8},
    5: {3, 4, 6, 7, 8},
    6: {3, 4, 5, 6, 7, 8},
    7: {2, 3, 4, 5, 6, 7, 8},
    8: {1, 2, 3, 4, 5, 6, 7, 8},
}
_OF_A_WAIT = ("LockTimeout", "StatementTimeout", "TransactionTimeout")
_OF_IDLING = ("IdleInTransactionSessionTimeout", "IdleSessionTimeout", "TransactionTimeout")


class Backend(NamedTuple):
    """What one backend's memory shows. A PGPROC has the same address in all of them."""

    pgproc: int
    waits_behind: tuple[int, ...]  # PGPROCs
    wait_timeout: float | None  # in seconds
    has_idle_timeout: bool


class _Wait(NamedTuple):
    lock: int
    mode: int


def read_backend(pid: int) -> Backend | None:
    """Returns None if it is not ours to read."""
    folder = f"/proc/{pid}"
    try:
        with open(f"{folder}/mem", "rb", buffering=0) as file:  # noqa: PTH123
            memory = Memory(
                procfs.mappings(folder), lambda at, size: os.pread(file.fileno(), size, at)
            )
            return _backend(memory, folder)
    except OSError:
        return None


def _backend(memory: Memory, folder: str) -> Backend | None:
    program = os.readlink(f"{folder}/exe")  # noqa: PTH115
    server = next((m for m in modules_in(memory, lambda _: None) if m.path == program), None)
    # Every backend of a server has the same file, whose symbols are then read once.
    file = program if _is_same_file(program, f"{folder}/exe") else f"{folder}/exe"
    if server is None or not (my_proc := exported_address(file, "MyProc")):
        return None

    def timeouts(names: tuple[str, ...]) -> list[float]:
        addresses = filter(None, (exported_address(file, name) for name in names))
        return [ms / 1000 for at in addresses if (ms := memory.u32(server.bias + at))]

    pgproc = memory.u64(server.bias + my_proc)
    wait_timeout = min(timeouts(_OF_A_WAIT), default=None)
    return Backend(pgproc, _waits_behind(memory, pgproc), wait_timeout, bool(timeouts(_OF_IDLING)))


def _is_same_file(first: str, second: str) -> bool:
    return os.path.exists(first) and os.path.samefile(first, second)  # noqa: PTH110, PTH121


def _waits_behind(memory: Memory, pgproc: int) -> tuple[int, ...]:
    """Those that hold the lock in a mode that excludes it, or else those that queue for one."""
    if (wait := _wait_of(memory, pgproc)) is None:
        return ()
    excluding = _CONFLICTS[wait.mode]
    others = {other: held for other, held in _users(memory, wait.lock) if other != pgproc}
    holders = [other for other, held in others.items() if any(held >> m & 1 for m in excluding)]
    queued = ((other, _wait_of(memory, other)) for other in others)
    return tuple(
        holders or (o for o, w in queued if w and w.lock == wait.lock and w.mode in excluding)
    )


def _wait_of(memory: Memory, pgproc: int) -> _Wait | None:
    words = memory.unpack(f"{_PGPROC_WORDS}Q", pgproc)
    for lock, proclock, modes in zip(words, words[1:], words[2:], strict=False):
        mode = modes & 0xFFFFFFFF
        if lock and mode in _CONFLICTS and memory.unpack("2Q", proclock) == (lock, pgproc):
            return _Wait(lock, mode)
    return None


def _users(memory: Memory, lock: int) -> Iterator[tuple[int, int]]:
    """Each PGPROC that holds or wants the lock, with the mask of the modes that it holds."""
    link = memory.u64(lock + _FIRST_PROCLOCK)
    for _ in range(_MOST_PROCLOCKS):
        its_lock, pgproc, held, link = memory.unpack(_PROCLOCK, link - _LINK)
        if its_lock != lock:  # the list is back at its head
            return
        yield pgproc, held
