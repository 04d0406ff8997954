"""The process that watches one pytest process, and reads the plugin's messages."""

import contextlib
import os
import select
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from triage import catalogue
from triage.capture.linux import procfs
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.pipeline.diagnose import diagnosis_of
from triage.report import render
from triage.report.files import write_whole
from triage.report.redact import redacted
from triage.run.junit import junit_xml
from triage.run.processes import end_all
from triage.run.pytest_messages import (
    Done,
    Message,
    Result,
    Running,
    Settings,
    ended_marker,
    report_stem,
)
from triage.run.summary import add_to_job_summary
from triage.run.watcher import Deadlock, Watcher, Watching

_LONGEST_OUTPUT = 20_000  # bytes


class _Session:
    """What the plugin has said so far."""

    def __init__(self) -> None:
        self.test: str | None = None
        self.began = time.monotonic()
        self.results: list[Result] = []
        self.is_over = False
        self._unread = b""

    def listen(self, seconds: float) -> bool:
        """Whether there was any news within that time."""
        if not select.select([0], [], [], max(0, seconds))[0]:
            return False
        data = os.read(0, 1 << 16)
        self.is_over |= not data
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError):  # a test's fork may write as well
                self._take(msgspec.json.decode(line, type=Message))
        return True

    def _take(self, message: Message) -> None:
        if isinstance(message, Running):
            self.test, self.began = message.test, time.monotonic()
        elif isinstance(message, Result):
            self.results.append(message)
        self.is_over |= isinstance(message, Done)


def watch(settings: Settings) -> None:
    def tree() -> list[int]:
        ours = procfs.with_descendants([os.getpid()])
        return [each for each in procfs.with_descendants([settings.pid]) if each not in ours]

    notices: list[str] = []
    watching = Watching("auto", settings.stops, catalogue.load(), notices.append)
    watcher = Watcher(tree, watching, settings.kills_on_deadlock)
    session = _Session()
    while not session.is_over and procfs.is_alive(settings.pid):
        test, began = session.test, session.began
        deadline = began + settings.timeout
        wait = min(deadline, watcher.next_check) - time.monotonic() if test else 1
        if session.listen(min(wait, 1)):
            watcher.postpone()
            continue
        if test is None or time.monotonic() < min(deadline, watcher.next_check):
            continue
        if time.monotonic() >= deadline:
            diagnosis, problem = (
                watcher.diagnose(),
                f"is still running after {settings.timeout:g} s",
            )
        elif (deadlock := watcher.deadlock()) is None:
            continue
        elif deadlock.holds_up(settings.pid) and settings.kills_on_deadlock:
            diagnosis, problem = diagnosis_of(deadlock.analysis), "has deadlocked"
        else:
            _report_at_once(deadlock, test, settings)
            continue
        while not session.is_over and session.listen(0):
            pass
        if session.began != began or session.is_over:  # the test has ended meanwhile
            continue
        try:
            opening = [f"triage: {test} {problem}.", *notices]
            _report_ending(diagnosis, opening, test, session, settings)
        finally:
            end_all(tree()[::-1].copy, politely=False)
        return


def _report_at_once(deadlock: Deadlock, test: str, settings: Settings) -> None:
    """A thread that does not hold the test up may well be an earlier test's."""
    if not deadlock.is_new:
        return
    if deadlock.holds_up(settings.pid):
        name, opening = test, f"triage: {test} has deadlocked, and is left until its timeout."
    else:
        name, opening = f"beside-{test}", "triage: Some threads have deadlocked. The tests go on."
    _print("\n\n".join([opening, *_written(diagnosis_of(deadlock.analysis), name, settings)]))


def _report_ending(
    diagnosis: Diagnosis | None, parts: list[str], test: str, session: _Session, settings: Settings
) -> None:
    """Says what pytest would have said at its end, since it will not get there."""
    text = "\n\n".join([*parts, *_written(diagnosis, test, settings), *_captured(settings.pid)])
    failure = Result(test, time.monotonic() - session.began, "failure", text)
    _write_junit([*session.results, failure], settings)
    if settings.xdist_run:
        folder = Path(settings.folder)
        with contextlib.suppress(TriageError):  # the controller shows this note
            write_whole(ended_marker(folder, test, settings.xdist_run), "")
            write_whole(Path(report_stem(folder, test) + ".pending"), text)
            return
    else:
        for failed in (each for each in session.results if each.problem in ("failure", "error")):
            _print(f"triage: Earlier, {failed.test} failed.\n\n{failed.text}")
    _print(text)


def _written(diagnosis: Diagnosis | None, name: str, settings: Settings) -> list[str]:
    """Writes the HTML, and returns the paragraphs to print."""
    parts: list[str] = []
    try:
        Path(settings.folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parts.append(f"Cannot make {settings.folder}: {error.strerror}.")
    if diagnosis is None:
        return parts
    diagnosis = redacted(diagnosis) if settings.redacts else diagnosis
    parts.append(render(diagnosis, "text"))
    add_to_job_summary(diagnosis, parts.append)
    page = Path(report_stem(Path(settings.folder), name) + ".html")
    try:
        write_whole(page, render(diagnosis, "html"))
    except TriageError as error:
        return [*parts, str(error)]
    return [*parts, f"Report: {page}"]


def _captured(pid: int) -> Iterator[str]:
    """pytest keeps a test's output in temporary files that have no name."""
    for descriptor, stream in ((1, "stdout"), (2, "stderr")):
        with contextlib.suppress(OSError):
            path = Path(f"/proc/{pid}/fd/{descriptor}")
            if path.is_file() and path.stat().st_nlink == 0 and path.stat().st_size:
                with path.open("rb") as file:
                    file.seek(max(0, path.stat().st_size - _LONGEST_OUTPUT))
                    yield f"Captured {stream}:\n{file.read().decode(errors='replace')}"


def _write_junit(results: list[Result], settings: Settings) -> None:
    if settings.junit_path:
        try:
            Path(settings.junit_path).parent.mkdir(parents=True, exist_ok=True)
            text = junit_xml(results, settings.junit_suite, settings.junit_prefix)
            write_whole(Path(settings.junit_path), text)
        except (TriageError, OSError) as error:
            _print(f"triage: {error}")


def _print(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"\n\n{text}\n".encode(errors="replace"))


if __name__ == "__main__":
    if detached := os.fork():
        print(detached, flush=True)
        os._exit(0)
    os.dup2(2, 1)  # the plugin reads that pipe to its end
    watch(msgspec.json.decode(sys.argv[1], type=Settings))
