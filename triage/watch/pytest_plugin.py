"""`pytest --triage-timeout=SECONDS`. pytest loads this in every run, so it imports little."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from triage.watch.report_names import report_stem

_PR_SET_PTRACER = 0x59616D61


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("triage", "deadlock triage")
    group.addoption(
        "--triage-timeout", type=float, metavar="SECONDS",
        help="Diagnose and fail a test that deadlocks, or that runs for longer than this.",
    )  # fmt: skip
    group.addoption(
        "--triage-dir", default="triage-reports", metavar="DIR",
        help="Where the reports of hung tests go (default: triage-reports).",
    )  # fmt: skip


def pytest_configure(config: pytest.Config) -> None:
    if timeout := config.getoption("triage_timeout"):
        if sys.platform != "linux":
            raise pytest.UsageError("--triage-timeout needs Linux.")
        config.pluginmanager.register(_Watched(config, timeout), "triage-watched")


class _Watched:
    """Tells a watcher process which test runs. A timer in here would need the GIL to fire."""

    def __init__(self, config: pytest.Config, timeout: float) -> None:
        self._timeout = timeout
        self._folder = config.invocation_params.dir / config.getoption("triage_dir")
        self._in_worker = hasattr(config, "workerinput")
        self._stderr = os.dup(2)  # pytest captures it while tests run
        self._watcher: subprocess.Popen[bytes] | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._tell(item.nodeid)
        try:
            return (yield)
        finally:
            self._tell("")

    def pytest_enter_pdb(self) -> None:
        self._tell("")

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: Any) -> None:
        """Under xdist, put the diagnosis in place of "worker crashed"."""
        with contextlib.suppress(OSError):
            note = Path(report_stem(self._folder, crashitem) + ".pending")
            report.longrepr = note.read_text(encoding="utf-8")
            note.unlink()

    def pytest_unconfigure(self) -> None:
        if self._watcher:
            self._watcher.kill()
            self._watcher.communicate()
        os.close(self._stderr)

    def _tell(self, test: str) -> None:
        watcher = self._watcher = self._watcher or self._start()
        assert watcher.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            watcher.stdin.write(test.encode("unicode_escape") + b"\n")

    def _start(self) -> "subprocess.Popen[bytes]":
        import ctypes

        arguments = [
            str(os.getpid()),
            str(self._timeout),
            str(self._folder),
            "note" if self._in_worker else "print",
        ]
        watcher = subprocess.Popen(
            [sys.executable, "-P", "-m", "triage.watch.pytest_watcher", *arguments],
            stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=self._stderr, bufsize=0,
            start_new_session=True,
        )  # fmt: skip
        # Under Yama only ancestors may read a process, unless it names its reader.
        ctypes.CDLL(None).prctl(_PR_SET_PTRACER, *map(ctypes.c_ulong, (watcher.pid, 0, 0, 0)))
        return watcher
