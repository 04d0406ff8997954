"""Opens a core, also one that systemd-coredump or a person has compressed."""

import gzip
import lzma
import os
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame

from triage.errors import TriageError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_OPENERS: dict[bytes, Callable[[BinaryIO], Any]] = {
    b"\x28\xb5\x2f\xfd": zstd.open,
    b"\x04\x22\x4d\x18": lz4.frame.open,
    b"\xfd7zX": lzma.open,
    b"\x1f\x8b": gzip.open,
}
# lz4 raises RuntimeError.
_DAMAGE = (EOFError, RuntimeError, zstd.ZstdError, lzma.LZMAError, gzip.BadGzipFile, zlib.error)
_ZEROS = bytes(1 << 16)


@contextmanager
def unpacked(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        start = file.peek(4)
        opener = next((each for magic, each in _OPENERS.items() if start.startswith(magic)), None)
        if opener is None:
            yield file
            return
        # The copy has no name, so it cannot be left behind.
        with tempfile.TemporaryFile() as copy:
            _unpack(opener(file), copy, path)
            yield copy


def _unpack(packed: BinaryIO, copy: BinaryIO, path: Path) -> None:
    """Most of a core is zeros, which are left as holes."""
    try:
        while block := packed.read(len(_ZEROS)):
            if copy.tell() == 0 and not block.startswith(b"\x7fELF"):
                break
            if block == _ZEROS:
                copy.seek(len(block), os.SEEK_CUR)
            else:
                copy.write(block)
        copy.truncate()
    except _DAMAGE as error:
        raise TriageError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    except OSError as error:
        raise TriageError(
            f"Cannot unpack {path} into {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to "
            "a folder with more room."
        ) from error
    copy.seek(0)
