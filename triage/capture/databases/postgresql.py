"""The sessions of a PostgreSQL server on this machine, and which of them keep another waiting."""

import re
from functools import cache
from typing import NamedTuple

from triage.capture.databases.postgresql_locks import Backend, read_backend
from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptors, target_of
from triage.capture.waits.endpoints import endpoint
from triage.model.service import Blocker

# `postgres: app shop 127.0.0.1(45614) UPDATE waiting`; over a unix socket, `[local]`.
_TITLE = re.compile(r"postgres: .*(?:\(\d+\)|\[local\]) (?P<state>[A-Za-z ()]*)")
_MOST_SESSIONS = 500


class LockWait(NamedTuple):
    blockers: tuple[Blocker, ...]  # none if only the backend's title could be read
    timeout: float | None = None  # the shortest of any session along the chain


def state_of(pid: int) -> str | None:
    """What a backend's title says that it does. Other processes have no such title."""
    found = _TITLE.match(procfs.command_line(f"/proc/{pid}"))
    return found["state"].strip() if found else None


class Sessions:
    """Reads each backend at most once, so each sample takes a new one of these."""

    def __init__(self, descriptors: Descriptors) -> None:
        self._descriptors = descriptors
        self._backend = cache(read_backend)
        self._siblings = cache(self._by_pgproc)

    def lock_wait(self, pid: int) -> LockWait | None:
        """Follows the sessions that wait for each other, to those that wait for no lock."""
        if not (state_of(pid) or "").endswith(" waiting"):
            return None
        if (first := self._backend(pid)) is None:
            return LockWait(())
        siblings = self._siblings(int(procfs.status(pid).get("PPid", 0)))
        blockers, timeouts = [], []
        pending, seen = [(pid, first)], {first.pgproc}
        while pending:
            waiter, backend = pending.pop()
            if backend.waits_behind:
                timeouts.append(backend.wait_timeout)
            elif waiter != pid:
                blockers.append(self._blocker(waiter, backend))
            # One that is no process is a prepared transaction, which any session may end.
            pending += (
                siblings[p] for p in backend.waits_behind if p in siblings and p not in seen
            )
            seen.update(backend.waits_behind)
        return LockWait(tuple(blockers), min(filter(None, timeouts), default=None))

    def _by_pgproc(self, postmaster: int) -> dict[int, tuple[int, Backend]]:
        read = ((pid, self._backend(pid)) for pid in procfs.children(postmaster)[:_MOST_SESSIONS])
        return {backend.pgproc: (pid, backend) for pid, backend in read if backend}

    def _blocker(self, pid: int, backend: Backend) -> Blocker:
        folder, state = f"/proc/{pid}", state_of(pid) or "at work"
        targets = (target_of(folder, number) for number in procfs.descriptors(pid))
        sockets = (each for each in targets if each.startswith("socket:"))
        ends = (endpoint(folder, each, self._descriptors).peer for each in sockets)
        connection = next((f"socket:[{end}]" for end in ends if end), None)
        clients = {each.pid for each in self._descriptors.on(connection or "")}
        inner_pid = int(procfs.status(pid).get("NSpid", str(pid)).split()[-1])
        may_end = backend.has_idle_timeout or not state.startswith("idle")
        return Blocker(inner_pid, state, connection, tuple(sorted(clients)), may_end)
