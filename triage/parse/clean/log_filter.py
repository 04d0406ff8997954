"""Finds the dumps in a long log, so that the rest of it need not be read line by line."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from stringzilla import contains

_MARGIN = 1 << 12  # characters that are kept on each side of a cue
_LONGEST_WHOLE = 1 << 19


# Text that is quick to search for, and what must then be found. In a dump of any format, some line
# in every few dozen has one. Each pattern begins with plain text, which makes it quicker too.
_CUES = {
    "#": r"# ?\d+:?\s+(?:0x|<signal|pc\s|Frame 0x|file '|(?:in )?[\w:~<]\S* (?:[(/]|at |from ))",
    "0x": r"0x(?<![^\s\[]0x)[0-9a-f]{4,16}[\s:\]]",
    "@ ": r"@ +[0-9a-f]{16}",
    "LWP ": r"LWP \d",
    " = ": r" = (?:\{|0x|<optimized|\d+\n)",  # gdb's locals, and printed values
    " () ": r" \(\) (?:at|from) ",
    "^": r"\^done,",
    'File "': r'File "[^"\n]*", line',
    ".py": r"\.pyx?(?::\d+)?\)",
    ".so": r"\.so[.\d]*\)",
    "(in ": r"\(in [^()\n]+\) (?:\+| load| \[)",
    "start_": r"start_(?:thread|main)\b",
    "goroutine ": r"goroutine \d+ ",
    "Thread.State": r"Thread\.State: ",
    "/0x": r"/0x[0-9a-f]+\b",  # the kernel's
    "!": r"![\w:~`<]{3}",  # Windows
    ".dylib": r"\.dylib\s",
    ".py:": r"\.py:\d+:(?: in | ?\w*\n)",
    "<Task ": r"<Task pending ",
    # The line that reports a crash may stand far above the stacks.
    "signal ": r"signal (?:SIG|\d)",
    "Fatal Python": r"Fatal Python error",
    "Windows fatal": r"Windows fatal exception",
    "Exception Type": r"Exception Type:",
    "Sanitizer": r"Sanitizer",
}


class LogFilter:
    def __init__(self, phrases: Iterable[str]) -> None:
        self._cues = _CUES | {phrase: re.escape(phrase) for phrase in phrases}

    def filtered(self, chunks: Iterable[str]) -> Iterator[str]:
        """Chunks are whole lines without the last line end. A blank line stands for the rest."""
        before: str | None = None
        follows_cue = False
        for part, has_cue in (each for chunk in chunks for each in self._parts(chunk)):
            if has_cue:
                yield from [] if before is None else [before]
                yield part
                before = None
            elif follows_cue:
                after, *rest = _cut(part, _MARGIN, 1)
                yield after
                before = _tail(rest[0]) if rest else None
            else:
                before = _tail(part if before is None or part[_MARGIN:] else f"{before}\n{part}")
            follows_cue = has_cue

    def _parts(self, chunk: str) -> list[tuple[str, bool]]:
        if not self._has_cue(chunk):
            return [(chunk, False)]
        # In a large dump, cutting would only cost time.
        ends = chunk[:_MARGIN], chunk[-_MARGIN:]
        if len(chunk) <= _LONGEST_WHOLE and all(map(self._has_cue, ends)):
            return [(chunk, True)]
        runs = groupby(_cut(chunk, _MARGIN), self._has_cue)
        return [("\n".join(parts), has_cue) for has_cue, parts in runs]

    def _has_cue(self, text: str) -> bool:
        # str's own search is several times slower, and this is all the work that a log takes.
        return any(contains(text, cue) and re.search(it, text) for cue, it in self._cues.items())


def _cut(text: str, size: int, most: int = -1) -> list[str]:
    """Cuts the text at the first line end after each `size` characters."""
    parts: list[str] = []
    start = 0
    while len(parts) != most and (end := text.find("\n", start + size)) >= 0:
        parts.append(text[start:end])
        start = end + 1
    return [*parts, text[start:]]


def _tail(text: str) -> str:
    start = text.rfind("\n", 0, max(0, len(text) - _MARGIN))
    return text[max(start, 0) :]
