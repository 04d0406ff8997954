"""The process that watches one pytest process, and reads the plugin's messages."""

import contextlib
import os
import select
import sys
import time
from pathlib import Path

import msgspec

from triage import catalogue
from triage.capture.linux import procfs
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.report import render
from triage.report.files import write_whole
from triage.run.junit import junit_xml
from triage.run.processes import end_all
from triage.run.pytest_messages import Done, Message, Result, Running, Settings, report_stem
from triage.run.summary import add_to_job_summary
from triage.run.watcher import Watcher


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
    watcher, session = Watcher(tree, "auto", catalogue.load(), notices.append), _Session()
    while not session.is_over and procfs.is_alive(settings.pid):
        test, began = session.test, session.began
        deadline = began + settings.timeout
        wait = min(deadline, watcher.next_check) - time.monotonic() if test else 1
        if session.listen(min(wait, 1)):
            watcher.postpone()
            continue
        late, is_due = (time.monotonic() >= each for each in (deadline, watcher.next_check))
        if not (test and (late or (is_due and watcher.is_deadlocked()))):
            continue
        diagnosis = watcher.diagnose()
        while not session.is_over and session.listen(0):
            pass
        if session.began != began or session.is_over:  # the test has ended meanwhile
            watcher.confirmed = None
            continue
        problem = f"is still running after {settings.timeout:g} s" if late else "has deadlocked"
        try:
            text = _report(diagnosis, [f"triage: {test} {problem}.", *notices], test, settings)
            failure = Result(test, time.monotonic() - began, "failure", text)
            _write_junit([*session.results, failure], settings)
        finally:
            end_all(tree()[::-1].copy, politely=False)
        return


def _report(diagnosis: Diagnosis | None, parts: list[str], test: str, settings: Settings) -> str:
    stem = report_stem(Path(settings.folder), test)
    try:
        Path(settings.folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parts.append(f"Cannot make {settings.folder}: {error.strerror}.")
    try:
        if diagnosis:
            parts.append(render(diagnosis, "text"))
            add_to_job_summary(diagnosis, parts.append)
            write_whole(Path(stem + ".html"), render(diagnosis, "html"))
            parts.append(f"Report: {stem}.html")
        if settings.leaves_note:
            write_whole(Path(stem + ".pending"), "\n\n".join(parts))
            return "\n\n".join(parts)
    except TriageError as error:
        parts.append(str(error))
    _print("\n\n".join(parts))
    return "\n\n".join(parts)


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
