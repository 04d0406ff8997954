"""Reads lines of source files."""

from functools import lru_cache
from pathlib import Path

_LARGEST = 16 << 20


def source_line(path: Path, line: int) -> str | None:
    lines = source_lines(path)
    return lines[line - 1].strip()[:300] or None if 0 < line <= len(lines) else None


@lru_cache(maxsize=256)
def source_lines(path: Path) -> list[str]:
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST:
            return path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except (OSError, ValueError):
        pass
    return []
