"""Frames a node's message so that it survives a launcher, which prefixes and interleaves lines."""

import base64
import re
import zlib
from collections.abc import Iterator

# With its frame, a line stays under PIPE_BUF and the launchers' line buffers.
_PIECE = 600
_LINE = re.compile(r"@triage (\w+) (\d+)/(\d+) ([\w=-]+) ([0-9a-f]{8})@")
_LARGEST = 256 << 20


def lines(name: str, message: bytes) -> Iterator[str]:
    text = base64.urlsafe_b64encode(zlib.compress(message)).decode()
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    for index, piece in enumerate(pieces):
        yield f"@triage {name} {index}/{len(pieces)} {piece} {zlib.crc32(piece.encode()):08x}@\n"


class Collector:
    def __init__(self) -> None:
        self._pieces: dict[str, dict[int, str]] = {}

    def feed(self, line: str) -> Iterator[bytes]:
        """The messages that this line completes."""
        for name, index, total, piece, checksum in _LINE.findall(line):
            if zlib.crc32(piece.encode()) == int(checksum, 16):
                pieces = self._pieces.setdefault(name, {})
                pieces[int(index)] = piece
                if len(pieces) == int(total):
                    packed = base64.urlsafe_b64decode("".join(pieces[i] for i in sorted(pieces)))
                    yield zlib.decompressobj().decompress(packed, _LARGEST)
