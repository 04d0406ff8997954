"""Refines an actor's wait with what packages know: a pool, a lock, a database or another peer."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from triage.capture.databases.statements import without_values
from triage.capture.linux.machine import Call
from triage.capture.python.objects.object_waits import with_deadline_of
from triage.capture.python.packages import entries_for
from triage.capture.python.packages.package import (
    OnObject,
    OnPool,
    OnSocket,
    Package,
    Session,
    Wait,
)
from triage.capture.python.view import ActorSample, Network, View, digest
from triage.model.service import SOME_DATABASE, Query
from triage.model.snapshot import Awaited, Reading

_DEEPEST_CALL = 40  # frames
_POLLS = ("poll", "ppoll")
_AT_A_SOCKET = (*_POLLS, "select", "epoll", "receive", "read")
_POLLFD, _POLLOUT = "ih", 4  # a struct pollfd begins with its descriptor and its events


class WaitReader:
    def __init__(self, view: View, packages: Sequence[Package], network: Network) -> None:
        self._view, self._packages, self._network = view, packages, network

    def read(self, seen: ActorSample, call: Call | None, session: Session | None) -> None:
        match self._from_packages(seen):
            case OnObject(subject, awaited, attempt):
                seen.subject, seen.sleeps_on, seen.awaited = subject, 0, awaited
                if attempt is not None:
                    seen.reading = Reading(awaited.kind, attempt=digest(attempt))
                elif seen.task:
                    seen.reading = Reading(awaited.kind)
            case OnPool(pool, capacity, label) if seen.awaited:
                key = self._view.key(pool)
                awaited = Awaited("permit", key, label, "release", capacity=capacity)
                seen.subject, seen.sleeps_on = pool, 0
                seen.awaited = with_deadline_of(seen, awaited)
            case _ if session and _may_await_answer(seen, call):
                self._query(seen, session)
            case OnSocket(descriptor):
                self._at_socket(seen, descriptor, reads=True)
            case None if not seen.awaited and (descriptor := self._socket_in(call)) is not None:
                if self._statement(seen):  # the driver's objects were not read, but its frames were
                    self._query(seen, Session(SOME_DATABASE, descriptor, True, True))

    def read_peer(self, seen: ActorSample, call: Call | None) -> None:
        """A socket with a timeout is polled, and the kernel's reading of a poll names no peer."""
        descriptor = None if seen.reading else self._socket_in(call)
        if call and call.name in _POLLS and descriptor is not None:
            _, events = self._view.heap.memory.unpack(_POLLFD, call.arguments[0])
            peer = self._transfer(descriptor, not events & _POLLOUT, timed=True)
            seen.reading = replace(peer, attempt=self._traffic(descriptor, peer))

    def _socket_in(self, call: Call | None) -> int | None:
        """The one socket that a system call waits on."""
        if call and call.name in _POLLS and call.arguments[1] == 1:
            descriptor: int = self._view.heap.memory.unpack(_POLLFD, call.arguments[0])[0]
        elif call and call.name in ("receive", "read"):
            descriptor = call.arguments[0]
        else:
            return None
        is_socket = self._view.surroundings.target_of(descriptor).startswith("socket:")
        return descriptor if is_socket else None

    def _from_packages(self, seen: ActorSample) -> Wait | None:
        for frame in reversed(seen.frames[:_DEEPEST_CALL]):
            for read in entries_for(frame, self._packages, attrgetter("waits")):
                wait: Wait | None = read(self._view, frame, seen)
                if wait:
                    return wait
        return None

    def _at_socket(self, seen: ActorSample, descriptor: int | None, reads: bool) -> None:
        if seen.reading and seen.reading.steady:
            timed = (seen.awaited or seen.reading).timed
            seen.reading, seen.awaited = self._transfer(descriptor, reads, timed), None

    def _transfer(self, descriptor: int | None, reads: bool, timed: bool) -> Reading:
        plain = Reading("receive" if reads else "send", timed=timed)
        if descriptor is None:
            return plain
        reading = self._view.surroundings.transfer(descriptor, reads) or plain
        connection = self._network.of_descriptor(descriptor)
        # A client has waited since it asked. A server's connection may be quiet between requests.
        since = connection.quiet_for if connection and reading.outbound else None
        return replace(
            reading, kind=plain.kind if timed else reading.kind, timed=timed, since=since
        )

    def _traffic(self, descriptor: int, peer: Reading) -> int:
        """Changes whenever bytes pass. A unix socket counts none, but its peer has to wake."""
        if connection := self._network.of_descriptor(descriptor):
            return digest(connection.inode, connection.bytes_sent, connection.bytes_received)
        return digest(peer.peer_end, *map(self._network.wake_ups, peer.peers[:1]))

    def _query(self, seen: ActorSample, session: Session) -> None:
        view = self._view
        timed = session.has_timeout or _has_deadline(seen)
        peer = self._transfer(session.descriptor, reads=True, timed=True)
        seen.reading = replace(peer, timed=timed, attempt=self._traffic(session.descriptor, peer))
        seen.awaited, seen.subject = None, 0
        backend = self._network.backend_at(peer)
        wait = self._network.lock_wait(backend) if backend else None
        statement = self._statement(seen) or session.statement
        database = "PostgreSQL" if backend else session.database
        connection = view.surroundings.target_of(session.descriptor)
        seen.query = Query(
            database,
            connection,
            without_values(statement, database == "PostgreSQL") if statement else None,
            session.backend,
            waits_for_lock=None if backend is None else wait is not None,
            blockers=wait.blockers if wait else (),
        )
        if wait and wait.blockers:
            clients = {pid for blocker in wait.blockers for pid in blocker.clients}
            seen.awaited = Awaited(
                "database-lock",
                f"lock for {connection}",
                f"lock in {database}",
                "release",
                timed=timed or wait.timeout is not None,
                timeout=wait.timeout,
                sharers=tuple(sorted(clients - {view.surroundings.pid})),
            )

    def _statement(self, seen: ActorSample) -> str | None:
        heap = self._view.heap
        for frame in seen.frames[:_DEEPEST_CALL]:
            for name in entries_for(frame, self._packages, attrgetter("statements")):
                value = frame.variables.get(name, 0)
                if text := heap.text(value) or heap.data(value).decode(errors="replace"):
                    return text
        return None


def _may_await_answer(seen: ActorSample, call: Call | None) -> bool:
    """Another actor may be the one that uses the connection. A driver that polls may be awake."""
    if seen.task:
        return not (seen.awaited and seen.awaited.kind == "python-lock")
    return call is None or call.name in (*_AT_A_SOCKET, "none")


def _has_deadline(seen: ActorSample) -> bool:
    wait = seen.awaited or seen.reading
    return seen.task is not None and wait is not None and wait.timed
