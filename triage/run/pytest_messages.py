"""What the pytest plugin and its watcher must agree on. Messages are lines of JSON."""

import re
import zlib
from pathlib import Path

from msgspec import Struct


class Settings(Struct):
    pid: int
    timeout: float
    folder: str
    kills_on_deadlock: bool
    stops: bool
    redacts: bool
    xdist_run: str | None  # in a worker of xdist: the id of the whole run
    junit_path: str | None
    junit_suite: str
    junit_prefix: str | None


class Running(Struct, tag=True):
    test: str | None  # None between tests


class Result(Struct, tag=True):
    """The result of a test's setup, call or teardown."""

    test: str
    seconds: float
    problem: str | None = None  # JUnit's word: failure, error or skipped
    text: str = ""


class Done(Struct, tag=True):
    pass


Message = Running | Result | Done


def ended_marker(folder: Path, test: str, xdist_run: str) -> Path:
    """A file that says that the test has hung, and was ended, in this run."""
    return Path(f"{report_stem(folder, test)}.{xdist_run}.ended")


def report_stem(folder: Path, test: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-.")[-100:]
    return str(folder / f"{name}-{zlib.crc32(test.encode(errors='replace')):08x}")
