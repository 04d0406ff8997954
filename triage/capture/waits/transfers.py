"""A wait to read or write a descriptor, with the processes at its other end."""

import os

from msgspec.structs import replace

from triage.capture.linux.descriptors import Descriptors, target_of
from triage.capture.linux.machine import Call
from triage.capture.waits.endpoints import endpoint, inode_of
from triage.capture.waits.pipes import pipe_reading
from triage.model.snapshot import Reading


def transfer_reading(
    plain: Reading, folder: str, descriptor: int, reads: bool, descriptors: Descriptors
) -> Reading:
    if not (target := target_of(folder, descriptor)):
        return plain
    if target.startswith("pipe:"):
        return pipe_reading(target, reads, descriptors)
    end = endpoint(folder, target, descriptors)
    plain = replace(plain, outbound=end.outbound)
    others = descriptors.on(f"socket:[{end.peer}]") if end.peer else []
    if not others:
        return replace(plain, endpoint=end.name, external=end.outside)
    peers = tuple(sorted({other.pid for other in others}))
    facing = replace(
        plain, peers=peers, endpoint=end.name, peer_end=end.peer, accepted=end.accepted
    )
    if end.is_only_client:  # nothing shows which thread would accept it, so it is only silent
        return facing
    kind = "socket-read" if reads else "socket-write"
    return replace(facing, kind=kind, address=inode_of(target), timed=False)


def splice_reading(call: Call, folder: str, descriptors: Descriptors) -> Reading | None:
    """A plain file never holds it up. Between two pipes or sockets, either end could."""
    source, sink = (number & 0xFFFFFFFF for number in (call.arguments[0], call.arguments[2]))
    for stream, other, reads in ((source, sink, True), (sink, source, False)):
        if os.path.isfile(f"{folder}/fd/{other}"):  # noqa: PTH113 - it never raises
            return transfer_reading(Reading("io"), folder, stream, reads, descriptors)
    return None
