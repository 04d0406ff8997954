"""Files, folders and standard input -> Snapshot, or a saved Diagnosis."""

import codecs
import gzip
import io
import json
import os
import re
import stat
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace
from stringzilla import count

from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.model.snapshot import Process, Snapshot, Thread
from triage.names import base_name
from triage.parse.limits import MOST_BYTES, check_size
from triage.parse.scanner import Scan, scan
from triage.parse.seeming import CAPTURE_HINT, advice_on
from triage.parse.threads.compare import merged
from triage.parse.threads.frame_order import innermost_first
from triage.parse.threads.snapshot import snapshot_of
from triage.pipeline.job_files import JobFiles, is_pickle, is_recorder_json
from triage.saved import records
from triage.saved.json import load_saved

Progress = Callable[[str], None]

_BLOCK = 1 << 16  # small enough to stay in the processor's cache
# Its keys may have been sorted, and it may stand in a Markdown fence or under a comment.
_KEYS = "|".join(records.Diagnosis.__struct_fields__)
# A later release, or a tool that sorts keys, may put one that we do not know first.
_SAVED = re.compile(
    r"(?:\s*+(?:```|//|#)[^\n{]*\n)*\s*+\{"
    rf'(?:\s*"(?:{_KEYS})"\s*:|(?s:.{{0,2000}}?)"schema"\s*:\s*\d+\s*,\s*"(?:{_KEYS})")'
)
_OUR_REPORT = re.compile(
    rb"<!doctype html>.* triage</title>|## (?:Deadlock|Crash|Stalled|No deadlock|Inconclusive)\b",
    re.DOTALL,
)


def files_in(paths: Sequence[Path]) -> list[Path]:
    files = []
    for path in paths:
        if str(path) != "-" and path.is_dir():
            inside = [p for p in path.rglob("*") if p.is_file() and not p.name.startswith(".")]
            if not inside:
                raise TriageError(f"The folder {path} holds no files. {CAPTURE_HINT}")
            dumps = [file for file in inside if not _is_our_report(file)]
            files += sorted(dumps or inside, key=_natural_order)
        else:
            files.append(path)
    return files


def _is_our_report(path: Path) -> bool:
    """A page that an earlier run wrote beside the dumps only repeats them. Its JSON is read."""
    if path.suffix not in (".html", ".md"):
        return False
    with suppress(OSError), path.open("rb") as file:
        return _OUR_REPORT.match(file.read(_BLOCK)) is not None
    return False


def read_inputs(
    files: Sequence[Path], catalogue: Catalogue, progress: Progress
) -> Snapshot | Diagnosis:
    with JobFiles(catalogue) as job:
        inputs = _Inputs(catalogue, job)
        for number, path in enumerate(files, 1):
            name = "standard input" if str(path) == "-" else str(path)
            status = f"Reading {name}" + (f" ({number:,} of {len(files):,})" if files[1:] else "")
            progress(status)
            with _opened(path, name) as (file, size):
                inputs.add(file, name, number, partial(_text_of, file, size, status, progress))
        return inputs.content(len(files))


class _Inputs:
    def __init__(self, catalogue: Catalogue, job: JobFiles) -> None:
        self._catalogue, self._job = catalogue, job
        self._scans: list[Scan] = []
        self._saved: dict[int, Diagnosis] = {}  # by their places among the files
        self._places: dict[str | None, int] = {}
        self._lacks: dict[str, str] = {}  # for each file with no stack, a sentence that says so
        self._first_head = ""  # of such a file

    def add(
        self, file: BinaryIO, name: str, place: int, text_of: Callable[[], Iterator[str]]
    ) -> None:
        self._places[name] = place
        if is_pickle(start := file.read(2)):
            if lack := self._job.add_pickle(start + file.read(), name):
                self._lacks[name] = lack
            return
        pieces = text_of()
        head = next(pieces, "")
        if _SAVED.match(head):
            text = (head + "".join(pieces)).replace("\xa0", " ")
            self._saved[place] = load_saved(text[text.index("{") :].rstrip().rstrip("`"), name)
        elif is_recorder_json(head):
            self._job.add_json(head + "".join(pieces), name)
        else:
            self._scans.append(
                scanned := scan(chain([head], pieces), name, self._catalogue.messages)
            )
            if "\0" not in head:
                self._job.add_log(scanned, lambda: "".join(text_of()), name)
            if not scanned.has_frames:
                self._first_head = self._first_head or head
                kind = "empty" if not head.strip() else "binary, not text" if "\0" in head else ""
                self._lacks[name] = f"{name} is {kind}" if kind else f"{name} holds no backtrace"

    def content(self, files: int) -> Snapshot | Diagnosis:
        saved, scans = self._saved, self._scans
        if len(saved) == files == 1:
            return saved.popitem()[1]
        snapshot = innermost_first(snapshot_of(scans), self._catalogue)
        snapshot = self._job.added_to(snapshot, scans)
        processes = (
            _joined(saved, snapshot.processes, self._places) if saved else snapshot.processes
        )
        lacks = [lack for name, lack in self._lacks.items() if not self._job.has_used(name)]
        reason = lacks[0] if lacks else "There is no backtrace"
        require_content(processes or snapshot.messages, reason, scans, self._first_head)
        messages = [message for each in saved.values() for message in each.messages]
        warnings = [warning for each in saved.values() for warning in each.warnings]
        warnings += (*snapshot.warnings, *(f"{lack}." for lack in lacks[:10] if files > 1))
        return replace(
            snapshot,
            processes=processes,
            messages=(*messages, *snapshot.messages),
            warnings=tuple(warnings),
        )


def _joined(
    saved: Mapping[int, Diagnosis], dumped: Sequence[Process], places: Mapping[str | None, int]
) -> tuple[Process, ...]:
    """Captures of one process are compared in the order of their files."""
    placed = [(places.get(process.input, 0), process) for process in dumped]
    by_file: dict[str, list[Sequence[Thread]]] = defaultdict(list)
    for process in dumped:
        by_file[base_name(process.input or "")].append(process.threads)
    for place, diagnosis in saved.items():
        for process in diagnosis.processes:
            # What was saved from one of these very dumps is no second capture.
            if process.threads not in by_file[base_name(process.input or "")]:
                placed.append((place, process))
    return merged([process for _, process in sorted(placed, key=itemgetter(0))])


def require_content(content: object, reason: str, scans: Sequence[Scan], text: str) -> None:
    if not content:
        foreign = next((f"{each.foreign}." for each in scans if each.foreign), None)
        advice = f"{reason}. {advice_on(text[:_BLOCK])}"
        raise TriageError(f"Nothing to diagnose: {foreign or advice}")


@contextmanager
def _opened(path: Path, name: str) -> Iterator[tuple[BinaryIO, int]]:
    """The content and its size. Limits are checked before any of it is parsed."""
    try:
        with open(0 if str(path) == "-" else path, "rb", closefd=str(path) != "-") as given:
            file: BinaryIO = given
            if given.peek(4).startswith(b"\x7fELF"):
                raise TriageError(
                    f"{name} is a core file or a program. For a core, use `triage core FILE`."
                )
            check_size(name, (status := os.fstat(given.fileno())).st_size)
            if given.peek(2).startswith(b"\x1f\x8b"):
                file, name = (
                    io.BytesIO(gzip.GzipFile(fileobj=given).read(MOST_BYTES + 1)),
                    f"{name}, unpacked,",
                )
            elif not stat.S_ISREG(status.st_mode) or given.tell():
                file = io.BytesIO(given.read(MOST_BYTES + 1))
            lines = sum(count(block, b"\n") or count(block, b"\r") for block in _blocks(file))
            check_size(name, size := file.tell(), lines)
            file.seek(0)
            yield file, size
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TriageError(f"{name} is a damaged gzip file ({error}). Try zcat on it.") from error
    except OSError as error:
        raise TriageError(f"Cannot read {name}: {error.strerror}. See triage --help.") from error


def _text_of(file: BinaryIO, size: int, status: str, progress: Progress) -> Iterator[str]:
    file.seek(0)
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    for piece in codecs.iterdecode(_blocks(file), encoding, "ignore"):
        progress(f"{status}: {file.tell() / size:.0%}")
        yield piece


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK), b"")


def _natural_order(path: Path) -> list[tuple[int, str]]:
    return [
        (len(part), part) if part.isdecimal() else (0, part)
        for part in re.split(r"(\d+)", str(path))
    ]
