"""Limits on input, far above real dumps. Past one, the input is refused by name."""

import re
from itertools import accumulate

from triage.errors import TriageError

MOST_BYTES = 256 << 20
MOST_LINES = 4_000_000
LONGEST_LINE = 8 << 20
DEEPEST_NESTING = 20_000
MOST_COPIES = 100_000
# Of a job's flight recorders.
MOST_RANKS = 100_000
MOST_ENTRIES = 200_000
LARGEST_RECORDING = 64 << 20

_NOT_BRACKETS = re.compile(r"[^<>(){}]+")
_ADVICE = "Cut it down to the backtraces, or capture fewer frames: thread apply all bt 200"


def check_size(name: str, size: int, lines: int = 0) -> None:
    if size > MOST_BYTES:
        raise TriageError(f"{name} is over the size limit of {MOST_BYTES >> 20} MiB. {_ADVICE}")
    if lines > MOST_LINES:
        raise TriageError(f"{name} is over the limit of {MOST_LINES:,} lines. {_ADVICE}")


def check_copies(count: int) -> None:
    """One short line of a summary can stand for any number of threads or ranks."""
    if count > MOST_COPIES:
        raise TriageError(f"The counts in this summary are over the limit of {MOST_COPIES:,}.")


def check_lines(name: str, text: str) -> None:
    """Look at long lines only. Each covers one of the probed offsets."""
    offset = 0
    while offset < len(text):
        start, end = text.rfind("\n", 0, offset) + 1, text.find("\n", offset)
        end = len(text) if end < 0 else end
        if end - start > LONGEST_LINE:
            raise TriageError(
                f"{name} has a line over the length limit of {LONGEST_LINE >> 20} MiB. {_ADVICE}"
            )
        if end - start > DEEPEST_NESTING and _depth(text[start:end]) > DEEPEST_NESTING:
            raise TriageError(
                f"{name} has brackets past the nesting limit of {DEEPEST_NESTING:,}. {_ADVICE}"
            )
        offset = end + DEEPEST_NESTING


def _depth(line: str) -> int:
    brackets = _NOT_BRACKETS.sub("", line)
    return max(accumulate(1 if bracket in "<({" else -1 for bracket in brackets), default=0)
