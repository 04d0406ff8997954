"""Files, folders and standard input -> Snapshot, or a saved Diagnosis."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model import Diagnosis, Snapshot
from triage.parse import Scan, scan, snapshot_of
from triage.parse.limits import LONGEST_LINE, MOST_BYTES, check_size
from triage.report.saved import load_saved

Progress = Callable[[str], None]

CAPTURE_HINT = "Capture one with: gdb -p PID -batch -ex 'thread apply all bt' | triage"
_CHUNK = 1 << 21
_SAVED = re.compile(r'\s*\{\s*"(?:schema|verdict|findings|processes)"\s*:')


def files_in(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if str(path) != "-" and path.is_dir():
            inside = [p for p in path.rglob("*") if p.is_file() and not p.name.startswith(".")]
            if not inside:
                raise TriageError(f"The folder {path} holds no files. {CAPTURE_HINT}")
            # Reports that an earlier run wrote beside the dumps are not more processes.
            dumps = [p for p in inside if p.suffix not in (".html", ".json", ".md")]
            files += sorted(dumps or inside, key=_natural_order)
        else:
            files.append(path)
    return files


def read_inputs(
    files: Sequence[Path], catalogue: Catalogue, progress: Progress
) -> Snapshot | Diagnosis:
    scans: list[Scan] = []
    saved: list[Diagnosis] = []
    empty: list[str] = []
    for count, path in enumerate(files, 1):
        name = "standard input" if str(path) == "-" else str(path)
        status = f"Reading {name}" + (f" ({count:,} of {len(files):,})" if files[1:] else "")
        progress(status)
        data = _bytes_of(path, name)
        with io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace") as text:
            head = text.read(4096)
            text.seek(0)
            if _SAVED.match(head):
                saved.append(load_saved(text.read(), name))
                continue
            scans.append(scan(_chunks(text, len(data), status, progress), name, catalogue.messages))
        if not scans[-1].has_frames:
            kind = "empty" if not head.strip() else "binary, not text" if "\0" in head else ""
            empty.append(f"{name} is {kind}" if kind else f"{name} holds no backtrace")

    if len(saved) == 1 and not scans:
        return saved[0]
    snapshot = snapshot_of(scans)
    processes = (*(process for each in saved for process in each.processes), *snapshot.processes)
    require_content(processes or snapshot.messages, empty[0] if empty else "There is no backtrace")
    warnings = [f"{reason}." for reason in empty[:10] if len(files) > 1]
    return Snapshot(
        processes,
        (*(message for each in saved for message in each.messages), *snapshot.messages),
        snapshot.unreadable,
        snapshot.unreadable_count,
        (*(warning for each in saved for warning in each.warnings), *warnings),
    )


def require_content(content: object, reason: str) -> None:
    if not content:
        raise TriageError(f"Nothing to diagnose: {reason}. {CAPTURE_HINT}")


def _bytes_of(path: Path, name: str) -> bytes:
    try:
        if str(path) == "-":
            data = _read(sys.stdin.buffer if sys.stdin else io.BytesIO(), name)
        else:
            with path.open("rb") as file:
                if not file.peek(4).startswith(b"\x7fELF"):
                    check_size(name, path.stat().st_size)
                data = _read(file, name)
        if data.startswith(b"\x1f\x8b"):
            data = _read(gzip.GzipFile(fileobj=io.BytesIO(data)), f"{name}, unpacked,")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TriageError(f"{name} is a damaged gzip file ({error}). Try zcat on it.") from error
    except OSError as error:
        raise TriageError(f"Cannot read {name}: {error.strerror}. See triage --help.") from error
    return data


def _read(file: BinaryIO | gzip.GzipFile, name: str) -> bytes:
    buffer = io.BytesIO()
    while buffer.tell() <= MOST_BYTES and (block := file.read(_CHUNK)):
        if not buffer.tell() and block.startswith(b"\x7fELF"):
            raise TriageError(
                f"{name} is a core file or a program. For a core, use `triage core FILE`."
            )
        buffer.write(block)
    check_size(name, buffer.tell())
    data = buffer.getvalue()
    check_size(name, len(data), data.count(b"\n") or data.count(b"\r"))
    return data


def _chunks(text: io.TextIOWrapper, size: int, status: str, progress: Progress) -> Iterator[str]:
    while chunk := text.read(_CHUNK):
        yield chunk + text.readline(LONGEST_LINE + 1)
        progress(f"{status}: {text.buffer.tell() / size:.0%}")


def _natural_order(path: Path) -> list[tuple[int, str]]:
    return [
        (len(part), part) if part.isdecimal() else (0, part)
        for part in re.split(r"(\d+)", str(path))
    ]
