"""The request or the job that an actor works on. WSGI and ASGI show one under any server."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from triage.capture.python.packages import entries_for
from triage.capture.python.packages.package import Package, Served
from triage.capture.python.service.jobs import job_key
from triage.capture.python.view import ActorSample, Network, View, digest
from triage.capture.python.vm.frames import PyFrame
from triage.masking import masked_command
from triage.model.service import Request
from triage.names import shorten

_LONGEST_NAME = 60
_DEEPEST_CALL = 300  # frames, from the outermost


def request_of(
    view: View, seen: ActorSample, packages: Sequence[Package], network: Network
) -> Request | None:
    frames = view.since_fork(seen.frames)[::-1][:_DEEPEST_CALL]
    for index, frame in enumerate(frames):
        if served := next(_served_by(view, frame, packages), None):
            callers = frames[max(index - 2, 0) : index + 1]
            has_responded = _server_has_responded(view, callers) or _streams(view, frames[index:])
            return _request(view, served, has_responded, network)
    return None


def _request(view: View, served: Served, has_responded: bool, network: Network) -> Request:
    name = shorten(masked_command(served.name.partition("?")[0]), _LONGEST_NAME)
    if served.is_job:
        return Request(
            name,
            job_key(served.identity),
            served.age,
            is_job=True,
            has_time_limit=served.has_time_limit,
        )
    connection = network.from_port(served.clients_port) if served.clients_port else None
    if served.descriptor is not None:
        connection = network.of_descriptor(served.descriptor)
    # The next request on a connection may have the same addresses, but has added to its bytes.
    identity = (
        (connection.inode, connection.bytes_received)
        if connection
        else (served.identity, served.clients_port)
    )
    return Request(
        name,
        view.key(digest(name, identity)),
        age=connection.since_received if connection else served.age,
        connection=f"socket:[{connection.inode}]" if connection else None,
        port=connection.ports[0] if connection else None,
        is_stream=served.is_stream or has_responded,
    )


def _served_by(view: View, frame: PyFrame, packages: Sequence[Package]) -> Iterator[Served]:
    readers = list(entries_for(frame, packages, attrgetter("requests")))
    names = {name for name, _ in frame.code.variables}
    readers += (read for name, read in (("environ", _wsgi), ("scope", _asgi)) if name in names)
    return filter(None, (read(view, frame) for read in readers))


def _wsgi(view: View, frame: PyFrame) -> Served | None:
    heap, environ = view.heap, frame.variables.get("environ", 0)
    entries = heap.namespace(environ)
    if "wsgi.version" not in entries:
        return None
    names = ("REQUEST_METHOD", "SCRIPT_NAME", "PATH_INFO", "REMOTE_PORT")
    method, script, path, port = (heap.text(entries.get(name, 0)) or "" for name in names)
    clients_port = int(port) if port.isdecimal() else heap.integer(entries.get("REMOTE_PORT", 0))
    return Served(f"{method} {script}{path}", environ, clients_port)


def _asgi(view: View, frame: PyFrame) -> Served | None:
    heap, scope = view.heap, frame.variables.get("scope", 0)
    entries = heap.namespace(scope)
    kind, method, path = (heap.text(entries.get(name, 0)) for name in ("type", "method", "path"))
    if kind not in ("http", "websocket") or path is None:
        return None
    client = heap.items(entries.get("client", 0))
    # HTTP/2 sends many requests over one connection, whose counts then say nothing of this one.
    is_alone = (heap.text(entries.get("http_version", 0)) or "1").startswith("1")
    port = heap.integer(client[1]) if client[1:] and is_alone else None
    return Served(f"{method or kind} {path}", scope, port, is_stream=kind == "websocket")


def _server_has_responded(view: View, frames: Sequence[PyFrame]) -> bool:
    flags = (view.heap.get(frame.self, "response_started") for frame in frames)
    return any(map(view.heap.integer, flags))


def _streams(view: View, frames: Sequence[PyFrame]) -> bool:
    """Whether the server iterates over a generator of the application's. Frames run inwards."""
    own = next((frame for frame in frames if not view.is_library(frame)), None)
    return own is not None and own.code.is_generator and not _enters_block(frames, own)


def _enters_block(frames: Sequence[PyFrame], generator: PyFrame) -> bool:
    """A generator also runs as a context manager, such as a dependency of a handler."""
    callers = frames[: frames.index(generator)]
    return any(caller.code.file.endswith("contextlib.py") for caller in callers[-1:])


def pass_requests_on(view: View, actors: Sequence[ActorSample]) -> None:
    """A server often runs the application in a child task, or in a thread."""
    runners: dict[str, list[ActorSample]] = defaultdict(list)
    for seen in actors:
        for use in (each for each in seen.uses if each.role == "runs"):
            runners[use.key].append(seen)
    pending = [seen for seen in actors if seen.request]
    while pending:
        parent = pending.pop()
        parts = parent.awaited.parts if parent.awaited else ()
        for child in (each for key in parts for each in runners[key] if each.request is None):
            if parent.request and _takes_part(view, child):
                child.request = parent.request
                pending.append(child)
    working = [(seen, seen.request) for seen in actors if seen.request and not seen.request.is_job]
    streams = {r.key for seen, r in working if _streams(view, seen.frames[::-1])}
    for seen, request in working:
        seen.request = replace(request, is_stream=request.is_stream or request.key in streams)


def _takes_part(view: View, child: ActorSample) -> bool:
    """A framework also starts helpers for a request, as to listen for the client's leaving."""
    only_listens = child.awaited is not None and child.awaited.kind in ("event", "item")
    return not (only_listens and all(map(view.is_library, child.frames)))
