"""Whether a line of source lies in a loop that waits: for a lock, or for anything to change."""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from triage.model.snapshot import Frame, Process, Thread
from triage.sourcefile import source_lines

_REACH = 12  # lines; a retry loop is short
_INNERMOST = 2  # frames; the sleep may be in a wrapper
_LONGEST_POLL = 400  # characters
_LOOP = re.compile(r"\s*(?:'\w+: )?(?:while|for|loop|do)\b")
_LOOP_AFTER_BRACE = re.compile(r"(?<=\{ )(?:while|for|loop|do)\b")
_TRY_LOCK = re.compile(
    r"try_?(?:rd|wr)?lock|try_(?:read|write|acquire)\b|test_and_set|atomic_exchange|compare_exchange|LOCK_NB|O_EXCL"
    r"|acquire\((?:False|blocking=False|timeout=)",
    re.IGNORECASE,
)
_LEAVES = re.compile(r"\b(?:break|return|goto)\b")
_COMMENT = re.compile(r"/\*.*?\*/|(?://|#).*")
_ONLY_SLEEPS = re.compile(r"while\b(?P<condition>.+?)[\w:.]*(?:sleep|yield)\w*\([^;{}]*\)[;}\s]*")
_ALWAYS = re.compile(r"[(\s]*(?:1|[Tt]rue)[):{\s]*")
_COUNTS = re.compile(r"(?i)time|clock|now|elapsed|--|\+\+")


def with_poll_loops(process: Process, source_path: Callable[[str], Path]) -> Process:
    """Marks the frames of the threads that sleep or spin in such a loop."""

    @cache
    def marked(frame: Frame) -> Frame:
        path, line = source_path(frame.file or ""), frame.line or 0
        return replace(frame, retries=retries_lock(path, line), polls=polls_condition(path, line))

    def with_marks(thread: Thread) -> Thread:
        if thread.reading is None or thread.reading.kind not in (None, "sleep"):
            return thread
        frames = list(thread.frames)
        for index in [index for index, frame in enumerate(frames) if frame.source][:_INNERMOST]:
            frames[index] = marked(frames[index])
        return replace(thread, frames=tuple(frames))

    return replace(process, threads=tuple(map(with_marks, process.threads)))


def polls_condition(path: Path, line: int) -> bool:
    """Whether the loop does nothing but sleep until its condition changes, as in `while (!done)`.

    A timer's loop does some work, and one that counts or reads a clock ends by itself.
    """
    lines = [_COMMENT.sub("", each).strip() for each in _loop_around(source_lines(path), line - 1)]
    code = list(filter(None, lines))
    loop = _ONLY_SLEEPS.fullmatch(" ".join(code)[:_LONGEST_POLL])
    if loop is None or len([each for each in code if each not in ("{", "}")]) > 2:
        return False
    condition = loop["condition"]
    return not (";" in condition or _ALWAYS.fullmatch(condition) or _COUNTS.search(condition))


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
    if within_line := _LOOP_AFTER_BRACE.search(lines[index]):
        return [lines[index][within_line.start() :]]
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
