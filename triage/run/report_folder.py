"""The folder of `triage watch`, which keeps the latest reports that fit."""

import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis, Finding
from triage.report import render
from triage.report.files import write_whole

_OUR_FILE = re.compile(r"\d{8}T\d{6}Z-[a-z-]+-[0-9a-f]{16}\.(?:html|json)")


class ReportFolder:
    def __init__(self, path: Path, most_bytes: float) -> None:
        self._path, self._most_bytes = path, most_bytes
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TriageError(f"Cannot make the folder {path}: {error.strerror}.") from error
        if not os.access(path, os.W_OK):
            raise TriageError(f"Cannot write to the folder {path}. Name another with --dir.")

    def add(self, diagnosis: Diagnosis, finding: Finding) -> Path:
        """Returns the path of the page."""
        stem = (
            f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{finding.rule}-{finding.signature}"
        )
        texts = {
            self._path / f"{stem}.{form}": render(diagnosis, form) for form in ("json", "html")
        }
        self._make_room(sum(len(text.encode(errors="replace")) for text in texts.values()))
        for path, text in texts.items():
            write_whole(path, text)
        return self._path / f"{stem}.html"

    def _make_room(self, needed: int) -> None:
        """Only our own files count, and only they are deleted."""
        reports: dict[str, dict[Path, int]] = defaultdict(dict)
        with suppress(OSError):
            for path in self._path.iterdir():
                if _OUR_FILE.fullmatch(path.name):
                    reports[path.stem][path] = path.lstat().st_size
        size = needed + sum(sum(files.values()) for files in reports.values())
        for stem in sorted(reports):
            if size <= self._most_bytes:
                break
            for path, its_size in reports[stem].items():
                with suppress(OSError):
                    path.unlink()
                    size -= its_size
