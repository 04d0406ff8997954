"""What the pytest plugin and its watcher must agree on. Messages are lines of JSON."""

import re
import zlib
from pathlib import Path

from msgspec import Struct


class Settings(Struct):
    pid: int
    timeout: float
    folder: str
    leaves_note: bool  # under xdist, where the controller shows it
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


def report_stem(folder: Path, test: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", test, flags=re.ASCII).strip("-.")[-100:]
    return str(folder / f"{name}-{zlib.crc32(test.encode(errors='replace')):08x}")
