"""What the kernel tells of sockets over netlink, and not in /proc. It needs no privilege.

It only answers for our own network namespace. The layouts are those of linux/sock_diag.h,
unix_diag.h, inet_diag.h and tcp.h.
"""

import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY = 4, 20
_NLM_F_REQUEST, _NLM_F_DUMP = 0x1, 0x300
_UDIAG_SHOW_PEER, _UNIX_DIAG_PEER, _INET_DIAG_INFO = 4, 2, 2
_CONNECTED = 1 << 1 | 1 << 8  # TCP_ESTABLISHED, and TCP_CLOSE_WAIT once the peer has given up
_HEADER = struct.Struct("=I2H2I")  # struct nlmsghdr
_ATTRIBUTE = struct.Struct("=2H")  # struct rtattr
_PORTS = struct.Struct("!4x2H")  # of struct inet_diag_msg
_INODE = struct.Struct("=68xI")  # the same struct, to its end
# struct tcp_info: last_data_sent, last_data_recv, bytes_acked, bytes_received
_TCP_INFO = struct.Struct("=44xI4xI64x2Q")
_MOST_SOCKETS = 50_000


class Connection(NamedTuple):
    inode: int
    ports: tuple[int, int]  # its own, and its peer's
    since_sent: float  # in seconds
    since_received: float
    bytes_sent: int
    bytes_received: int

    @property
    def quiet_for(self) -> float:
        return min(self.since_sent, self.since_received)


def unix_peer(inode: int) -> int | None:
    request = struct.pack("=B3x3I2i", socket.AF_UNIX, 0xFFFFFFFF, inode, _UDIAG_SHOW_PEER, -1, -1)
    for answer in _answers(request, 0):
        if peer := _attributes(answer[16:]).get(_UNIX_DIAG_PEER):
            return int(struct.unpack("=I", peer)[0]) or None
    return None


def tcp_connections() -> Iterator[Connection]:
    for family in (socket.AF_INET, socket.AF_INET6):
        wanted = 1 << (_INET_DIAG_INFO - 1)
        request = struct.pack("=3BxI48x", family, socket.IPPROTO_TCP, wanted, _CONNECTED)
        for answer in _answers(request, _NLM_F_DUMP):
            info = _attributes(answer[_INODE.size :]).get(_INET_DIAG_INFO, b"")
            if len(info) >= _TCP_INFO.size:
                sent, received, *counts = _TCP_INFO.unpack_from(info)
                (inode,) = _INODE.unpack_from(answer)
                ports = _PORTS.unpack_from(answer)
                yield Connection(inode, ports, sent / 1000, received / 1000, *counts)


def _answers(request: bytes, flags: int) -> list[bytes]:
    header = _HEADER.pack(
        _HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST | flags, 0, 0
    )
    answers: list[bytes] = []
    with (
        suppress(OSError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link,
    ):
        link.settimeout(1)
        link.send(header + request)
        while len(answers) < _MOST_SOCKETS:
            data, at = link.recv(1 << 16), 0
            while at < len(data):
                size, kind, *_ = _HEADER.unpack_from(data, at)
                if kind != _SOCK_DIAG_BY_FAMILY:  # the end of a dump, or an error
                    return answers
                answers.append(data[at + _HEADER.size : at + size])
                at += _aligned(size)
            if not flags:
                break
    return answers


def _attributes(data: bytes) -> dict[int, bytes]:
    found, at = {}, 0
    while at + _ATTRIBUTE.size <= len(data):
        size, kind = _ATTRIBUTE.unpack_from(data, at)
        found[kind] = data[at + _ATTRIBUTE.size : at + size]
        at += _aligned(size)
    return found


def _aligned(size: int) -> int:
    return max(size + 3 & ~3, 4)
