"""Reads lines of source files."""

import contextlib
from functools import lru_cache
from pathlib import Path

from triage.masking import masked

_LARGEST = 16 << 20
_LONGEST_LINE = 300


def source_line(path: Path, line: int) -> str | None:
    lines = source_lines(path)
    return shown(lines[line - 1]) if 0 < line <= len(lines) else None


def shown(line: str) -> str | None:
    """The line as a report may show it."""
    return masked(line.strip()[: 10 * _LONGEST_LINE])[:_LONGEST_LINE] or None


@lru_cache(maxsize=256)
def source_lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_LARGEST + 1)
            return text.split("\n") if len(text) <= _LARGEST else []
    return []
