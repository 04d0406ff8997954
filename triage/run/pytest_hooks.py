"""Tells a watcher process which test runs. A timer in here would need the GIL to fire."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any

import msgspec
import pytest

from triage.names import printable
from triage.run.processes import PR_SET_PTRACER, prctl
from triage.run.pytest_messages import (
    Done,
    Message,
    Result,
    Running,
    Settings,
    ended_marker,
    report_stem,
)

_LONGEST_TEXT = 20_000


class Watched:
    def __init__(self, config: pytest.Config, timeout: float) -> None:
        start = config.invocation_params.dir
        xdist_run = getattr(config, "workerinput", {}).get("testrunuid")
        junit = None if xdist_run else config.getoption("xmlpath", None)
        self._folder = start / config.getoption("triage_dir")
        self._settings = Settings(
            os.getpid(),
            timeout,
            str(self._folder),
            config.getoption("triage_kill_on_deadlock"),
            config.getoption("triage_stop"),
            config.getoption("triage_redact"),
            xdist_run,
            junit and str(start / Path(os.path.expandvars(junit)).expanduser()),
            config.getini("junit_suite_name") if junit else "",
            config.getoption("junitprefix", None),
        )
        self._stderr = os.dup(2)  # pytest captures it while tests run
        self._markers: list[Path] = []
        self._watcher: IO[bytes] | None = None

    @pytest.hookimpl(hookwrapper=True)  # the newer `wrapper` needs pluggy 1.1
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, None]:
        self._watcher = self._watcher or self._start()
        self._tell(Running(printable(item.nodeid)))
        yield
        self._tell(Running(None))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._settings.junit_path or report.failed:
            failure = "failure" if report.when == "call" else "error"
            problem = failure if report.failed else "skipped" if report.skipped else None
            text = printable(report.longreprtext[-_LONGEST_TEXT:])
            self._tell(Result(printable(report.nodeid), report.duration, problem, text))

    def pytest_enter_pdb(self) -> None:
        self._tell(Running(None))

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        """Under xdist, put the diagnosis in place of "worker crashed"."""
        with contextlib.suppress(OSError):
            note = Path(report_stem(self._folder, printable(crashitem)) + ".pending")
            report.longrepr = note.read_text(encoding="utf-8")
            note.unlink()
            self._markers += self._folder.glob(f"{note.stem}.*.ended")

    def pytest_unconfigure(self) -> None:
        if self._watcher and os.getpid() == self._settings.pid:
            self._tell(Done())
            self._watcher.close()
        os.close(self._stderr)
        for marker in self._markers:
            marker.unlink(missing_ok=True)

    def _tell(self, message: Message) -> None:
        if self._watcher:
            with contextlib.suppress(OSError):
                self._watcher.write(msgspec.json.encode(message) + b"\n")

    def _start(self) -> IO[bytes]:
        """The watcher leaves our children at once, or a test's `os.wait()` would block on it."""
        theirs, ours = os.pipe()
        settings = msgspec.json.encode(self._settings).decode()
        started = subprocess.run(
            [sys.executable, "-P", "-m", "triage.run.pytest_watcher", settings],
            stdin=theirs, stdout=subprocess.PIPE, stderr=self._stderr, start_new_session=True,
            check=False,
        )  # fmt: skip
        os.close(theirs)
        if started.stdout.strip().isdigit():
            _let_read(int(started.stdout))
        else:
            os.write(self._stderr, b"triage: The watcher did not start; tests run without it.\n")
        return os.fdopen(ours, "wb", buffering=0)


class RunOnce:
    """xdist's grouping schedulers give the test of a killed worker to the next worker."""

    def __init__(self, config: Any) -> None:
        self._folder = config.invocation_params.dir / config.getoption("triage_dir")
        self._run = config.workerinput["testrunuid"]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """True tells pytest that the test has been dealt with."""
        return ended_marker(self._folder, printable(item.nodeid), self._run).exists() or None


def _let_read(watcher: int) -> None:
    """Under Yama a process must name its reader, and each of its forks must do so again."""
    prctl(PR_SET_PTRACER, watcher)
    os.register_at_fork(after_in_child=lambda: prctl(PR_SET_PTRACER, watcher))
