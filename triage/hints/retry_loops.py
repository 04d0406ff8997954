"""Whether a line of source lies in a loop that tries a lock until it gets it."""

import re
from pathlib import Path

from triage.sourcefile import source_lines

_REACH = 12  # lines; a retry loop is short
_LOOP = re.compile(r"\s*(?:'\w+: )?(?:while|for|loop|do)\b")
_TRY_LOCK = re.compile(
    r"try_?(?:rd|wr)?lock|try_(?:read|write|acquire)\b|test_and_set|LOCK_NB|O_EXCL"
    r"|acquire\((?:False|blocking=False|timeout=)",
    re.IGNORECASE,
)
_LEAVES = re.compile(r"\b(?:break|return|goto)\b")


def retries_lock(path: Path, line: int) -> bool:
    """A loop that goes on whether or not it got the lock, such as a timer's, is not one."""
    header, *body = _loop_around(source_lines(path), line - 1) or [""]
    text = "\n".join([header, *body])
    tried = _TRY_LOCK.search(text)
    if tried is None:
        return False
    in_condition = header.lstrip().startswith("while") and _TRY_LOCK.search(header.split("{")[0])
    return bool(in_condition or _LEAVES.search(text, tried.end()))


def _loop_around(lines: list[str], index: int) -> list[str]:
    """The lines of the innermost loop, found by indentation so that it serves every language."""
    if not 0 <= index < len(lines):
        return []
    depth = _indent(lines[index]) + 1
    for start in range(index, max(index - _REACH, -1), -1):
        if lines[start].strip() and _indent(lines[start]) < depth:
            depth = _indent(lines[start])
            if _LOOP.match(lines[start]):
                following = range(start + 1, min(index + _REACH, len(lines)))
                outside = (i for i in following if lines[i].strip() and _indent(lines[i]) <= depth)
                return lines[start : next(outside, following.stop)]
    return []


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
