"""Frames a node's message so that it survives a launcher, which prefixes and interleaves lines."""

import base64
import os
import re
import zlib
from collections.abc import Iterator

# mpirun passes on each block that it reads, and cuts a line that the block ends in. This width
# divides any such block, and a pipe takes a line of it in one piece.
_WIDTH = 512
_PIECE = 460  # leaves room for the frame
_LINE = re.compile(r"@triage (\w+) (\d+)/(\d+) ([\w=-]+) ([0-9a-f]{8})@")
_LARGEST = 256 << 20


def send(name: str, message: bytes) -> None:
    # Open MPI makes standard output a terminal, which is read in blocks of any size.
    stream = 2 if os.isatty(1) else 1
    for line in lines(name, message):
        os.write(stream, line.encode())


def lines(name: str, message: bytes) -> Iterator[str]:
    text = base64.urlsafe_b64encode(zlib.compress(message)).decode()
    pieces = [text[start : start + _PIECE] for start in range(0, len(text), _PIECE)]
    for index, piece in enumerate(pieces):
        framed = f"@triage {name} {index}/{len(pieces)} {piece} {zlib.crc32(piece.encode()):08x}@"
        yield framed.ljust(_WIDTH - 1) + "\n"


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
