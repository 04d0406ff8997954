"""What is at the other end of a descriptor that a thread is blocked on."""

import ipaddress
import os
import struct
from typing import NamedTuple

from triage.capture import procfs


class Endpoint(NamedTuple):
    name: str
    outside: bool  # no process on this machine is at the other end


def endpoint(folder: str, descriptor: int) -> Endpoint | None:
    try:
        target = os.readlink(f"{folder}/fd/{descriptor}")  # noqa: PTH115
    except OSError:
        return None
    if not target.startswith("socket:["):
        return Endpoint(target.removeprefix("anon_inode:"), outside=target.startswith("/dev/"))
    inode = target.removeprefix("socket:[").removesuffix("]")
    for table in ("tcp", "tcp6", "udp", "udp6"):
        # sl local_address rem_address st queues timer retransmits uid timeout inode
        for row in map(str.split, procfs.text(f"{folder}/net/{table}").splitlines()):
            if row[9:10] == [inode]:
                return _internet(table[:3].upper(), row[1], row[2])
    for row in map(str.split, procfs.text(f"{folder}/net/unix").splitlines()):
        if row[6:7] == [inode]:
            return Endpoint(" ".join(["a unix socket", *row[7:]]), outside=False)
    return Endpoint("a socket", outside=True)


def _internet(protocol: str, local: str, remote: str) -> Endpoint:
    (here, local_port), (there, port) = _address(local), _address(remote)
    if not port:
        return Endpoint(f"{protocol} port {local_port}", outside=True)
    host = f"[{there}]" if there.version == 6 else there
    return Endpoint(f"{host}:{port} ({protocol})", not there.is_loopback and there != here)


def _address(text: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    """`0100007F:1F90`: 32-bit words in the machine's byte order, then the port."""
    digits, _, port = text.partition(":")
    words = [int(digits[at : at + 8], 16) for at in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    return getattr(address, "ipv4_mapped", None) or address, int(port, 16)
