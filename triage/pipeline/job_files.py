"""Gathers, among the inputs, what a distributed job has left. Its readers load on first use."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from triage.catalogue import Catalogue
from triage.model.snapshot import Snapshot
from triage.parse.scanner import Scan, rank_in_name

if TYPE_CHECKING:
    from triage.parse.job.remains import Remains
    from triage.parse.job.unpickling import Unpickler

_PICKLE_START = re.compile(rb"\x80[\x02-\x05]")
_JSON_START = re.compile(r'\s*+[{\[]\s*+\{?\s*+"\w+"\s*:')
_JSON_KEYS = ('"pg_config"', '"profiling_name"')


def is_pickle(start: bytes) -> bool:
    return _PICKLE_START.match(start) is not None


def is_recorder_json(head: str) -> bool:
    return _JSON_START.match(head) is not None and any(key in head for key in _JSON_KEYS)


class JobFiles(ExitStack):
    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        self._catalogue = catalogue
        self._used: set[str] = set()

    @property
    def show_job(self) -> bool:
        return bool(self._used) and self._remains.show_job

    def has_used(self, name: str) -> bool:
        return name in self._used and self.show_job

    def add_pickle(self, data: bytes, name: str) -> str | None:
        """Returns what the file is, if it is no flight recorder."""
        from triage.parse.job.recorder_file import NoRecordingError

        try:
            self._remains.add_recording(self._unpickler.recording_in(data, name), name)
        except NoRecordingError as error:
            return str(error)
        self._used.add(name)
        return None

    def add_json(self, text: str, name: str) -> None:
        from triage.parse.job.recorder_file import recording_in_json

        self._remains.add_recording(recording_in_json(text, name), name)
        self._used.add(name)

    def add_log(self, scan: Scan, text: Callable[[], str], name: str) -> None:
        """A text with a dump in it is only read again if it also tells of a job's timeout."""
        if scan.has_dump and not self._catalogue.messages_with("job-timeout", scan.messages):
            return
        from triage.parse.job.log import job_log_in

        log = job_log_in(text(), name, rank_in_name(name))
        if log.ranks or log.unnumbered:
            self._remains.logs.append(log)
            self._used.add(name)

    def added_to(self, snapshot: Snapshot, scans: list[Scan]) -> Snapshot:
        if not self.show_job:
            return snapshot
        # Without a dump, the processes so far were made of the same tracebacks.
        has_dump = any(scan.has_dump for scan in scans)
        processes = self._remains.processes(snapshot.processes * has_dump, self._catalogue)
        return replace(snapshot, processes=processes) if has_dump else Snapshot(processes)

    @cached_property
    def _remains(self) -> Remains:
        from triage.parse.job.remains import Remains

        return Remains()

    @cached_property
    def _unpickler(self) -> Unpickler:
        from triage.parse.job.unpickling import Unpickler

        return self.enter_context(closing(Unpickler()))
