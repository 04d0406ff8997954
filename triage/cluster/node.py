"""What `triage job` runs on each node: capture, and send the snapshot back."""

import contextlib
import fcntl
import os
import secrets
import socket

import msgspec

from triage.cluster import envelope
from triage.errors import TriageError
from triage.model.snapshot import Snapshot

NO_MATCH = "no process matches"


class Request(msgspec.Struct):
    match: str
    debugger: str
    stop: bool


class Reply(msgspec.Struct):
    """A node first sends its name alone, so that it can be named if nothing else arrives."""

    sender: str
    host: str
    snapshot: Snapshot | None = None
    error: str | None = None


def answer(encoded: str) -> None:
    """The request is in hex, because some launchers pass arguments through a shell."""
    request = msgspec.json.decode(bytes.fromhex(encoded), type=Request)
    sender, host = secrets.token_hex(6), socket.gethostname()
    _send(f"{sender}a", Reply(sender, host))
    from triage import catalogue
    from triage.capture import live
    from triage.capture.stacks import debuggers
    from triage.pipeline.live import analyse_live

    try:
        pids = live.targets([], request.match, children=True)
        if not pids:
            raise TriageError(NO_MATCH)
        _take_turn(min(pids))
        chosen = debuggers.chosen(request.debugger)
        analysis = analyse_live(pids, chosen, catalogue.load(), request.stop, with_outsiders=True)
        _send(f"{sender}b", Reply(sender, host, analysis.graph.snapshot))
    except TriageError as error:
        _send(f"{sender}b", Reply(sender, host, error=str(error)))


def _take_turn(pid: int) -> None:
    """Copies on one node would each take the other's stops for progress. Exiting ends the turn."""
    with contextlib.suppress(OSError):  # the capture says why a process cannot be read
        fcntl.flock(os.open(f"/proc/{pid}", os.O_RDONLY), fcntl.LOCK_EX)


def _send(name: str, reply: Reply) -> None:
    envelope.send(name, msgspec.json.encode(reply))
