"""The connections of a live Python process, and the databases at their other ends."""

from functools import cached_property

from triage.capture.databases import postgresql
from triage.capture.linux import procfs
from triage.capture.linux.descriptors import Descriptors, target_of
from triage.capture.linux.sock_diag import Connection, tcp_connections
from triage.capture.python.view import Network
from triage.capture.waits.endpoints import inode_of
from triage.model.snapshot import Reading


class LiveNetwork(Network):
    def __init__(self, pid: int, folder: str, descriptors: Descriptors) -> None:
        self._pid, self._folder = pid, folder
        self._sessions = postgresql.Sessions(descriptors)

    def of_descriptor(self, descriptor: int) -> Connection | None:
        return self._by_inode.get(inode_of(target_of(self._folder, descriptor)))

    def from_port(self, clients_port: int) -> Connection | None:
        found = self._by_clients_port.get(clients_port, [])
        return found[0] if len(found) == 1 else None  # clients on two hosts may use one port

    def backend_at(self, reading: Reading) -> int | None:
        return next((pid for pid in reading.peers if postgresql.state_of(pid) is not None), None)

    def lock_wait(self, backend: int) -> postgresql.LockWait | None:
        return self._sessions.lock_wait(backend)

    def wake_ups(self, pid: int) -> int:
        return int(procfs.status(pid).get("voluntary_ctxt_switches", 0))

    @cached_property
    def _by_inode(self) -> dict[int | None, Connection]:
        return {connection.inode: connection for connection in tcp_connections()}

    @cached_property
    def _by_clients_port(self) -> dict[int, list[Connection]]:
        found: dict[int, list[Connection]] = {}
        for connection in filter(None, map(self.of_descriptor, procfs.descriptors(self._pid))):
            found.setdefault(connection.ports[1], []).append(connection)
        return found
