"""Standard error: progress and messages."""

import contextlib
import shutil
import sys
import time

from triage.names import printable

_QUIET_START, _REFRESH = 0.5, 0.1


class Status:
    """One line of progress, shown on a terminal once the work has proved to be long."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_START
        self._shown = False

    def __call__(self, text: str) -> None:
        if time.monotonic() >= self._due and sys.stderr and sys.stderr.isatty():
            self._due, self._shown = time.monotonic() + _REFRESH, True
            self._write(printable(text)[: shutil.get_terminal_size().columns - 1])

    def __enter__(self) -> "Status":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._write("")

    def _write(self, text: str) -> None:
        sys.stderr.write(f"\r\x1b[K{text}")
        sys.stderr.flush()


def say(message: str) -> None:
    with contextlib.suppress(OSError):
        print(f"triage: {printable(message)}", file=sys.stderr, flush=True)
