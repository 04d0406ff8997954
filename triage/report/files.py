"""Writes a report whole, or not at all."""

import os
import shutil
from pathlib import Path

from triage.errors import TriageError


def write_whole(path: Path, text: str) -> None:
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name[:100]}.{os.getpid()}.partial")
    data = text.encode(errors="replace")
    try:
        if target.exists() and not target.is_file():  # a device or a pipe must not be replaced
            target.write_bytes(data)
            return
        try:
            with partial.open("xb") as file:
                file.write(data)
            if target.exists():
                target.open("ab").close()  # a file that is read-only stays as it is
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise TriageError(
            f"Cannot write {path}: {error.strerror}. Choose another place."
        ) from error
