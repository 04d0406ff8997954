"""What is at the other end of a socket or a file that a thread is blocked on."""

import ipaddress
import struct
from typing import NamedTuple

from triage.capture.linux.descriptors import Descriptors
from triage.capture.linux.sock_diag import unix_peer

_LISTENING = "0A"


class Endpoint(NamedTuple):
    name: str
    outside: bool  # no process on this machine is at the other end
    peer: int | None = None  # the inode of the other end
    accepted: bool = True  # if not, `peer` is the listening socket
    is_only_client: bool = False
    outbound: bool = False  # this process made the connection


class _Row(NamedTuple):
    local: str
    remote: str
    state: str
    inode: int


def inode_of(target: str) -> int | None:
    is_socket = target.startswith("socket:[")
    return int(target.removeprefix("socket:[").removesuffix("]")) if is_socket else None


def endpoint(folder: str, target: str, descriptors: Descriptors) -> Endpoint:
    if (inode := inode_of(target)) is None:
        return Endpoint(target.removeprefix("anon_inode:"), outside=target.startswith("/dev/"))
    for protocol in ("tcp", "udp"):
        tables = (descriptors.sockets(folder, name) for name in (protocol, f"{protocol}6"))
        rows = [_row(fields) for table in tables for fields in table]
        if ours := next((row for row in rows if row.inode == inode), None):
            end = _internet(protocol.upper(), ours, rows if protocol == "tcp" else [])
            listened_on = {_address(row.local)[1] for row in rows if row.state == _LISTENING}
            is_connected = bool(_address(ours.remote)[1])
            return end._replace(
                outbound=is_connected and _address(ours.local)[1] not in listened_on
            )
    for fields in descriptors.sockets(folder, "unix"):
        if fields[6:7] == [str(inode)]:
            path = fields[7:]  # only a server's end has one
            name = " ".join(["a unix socket", *path])
            return Endpoint(name, False, unix_peer(inode), outbound=not path)
    return Endpoint("a socket", outside=True)


def _row(fields: list[str]) -> _Row:
    # sl local_address rem_address st queues timer retransmits uid timeout inode
    return _Row(fields[1], fields[2], fields[3], int(fields[9]))


def _internet(protocol: str, ours: _Row, rows: list[_Row]) -> Endpoint:
    (here, local_port), (there, port) = ends = _address(ours.local), _address(ours.remote)
    if not port:
        return Endpoint(f"{protocol} port {local_port}", outside=True)
    name = f"{f'[{there}]' if there.version == 6 else there}:{port} ({protocol})"
    if not there.is_loopback and there != here:
        return Endpoint(name, outside=True)
    at_port = [row for row in rows if row.local.endswith(f":{port:04X}")]
    facing = (row for row in at_port if (_address(row.remote), _address(row.local)) == ends)
    if (theirs := next(facing, None)) and not theirs.inode:
        listener = next((row.inode for row in at_port if row.state == _LISTENING), None)
        has_client = any(row.inode and row.state != _LISTENING for row in at_port)
        return Endpoint(name, False, listener, accepted=False, is_only_client=not has_client)
    return Endpoint(name, False, theirs.inode if theirs else None)


def _address(text: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """`0100007F:1F90`: 32-bit words in the machine's byte order, then the port."""
    digits, _, port = text.partition(":")
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)
