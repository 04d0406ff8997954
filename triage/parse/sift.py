"""Finds the dumps in a long log, so that the rest of it need not be read line by line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from stringzilla import contains

_MARGIN = 1 << 12  # characters that are kept on each side of a cue
_LONGEST_WHOLE = 1 << 19


class Sieve:
    def __init__(self, cues: Iterable[tuple[str, str]]) -> None:
        """Each is a text that is quick to search for, and a regex to try where that is found."""
        self._patterns: dict[str, list[str]] = defaultdict(list)
        for text, pattern in dict.fromkeys(cues):
            self._patterns[text].append(pattern)

    def sifted(self, chunks: Iterable[str]) -> Iterator[str]:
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
        present = (each for cue, each in self._patterns.items() if contains(text, cue))
        return any(re.search(pattern, text) for patterns in present for pattern in patterns)


def _cut(text: str, size: int, most: int = -1) -> list[str]:
    """At the first line end after each `size` characters."""
    parts: list[str] = []
    start = 0
    while len(parts) != most and (end := text.find("\n", start + size)) >= 0:
        parts.append(text[start:end])
        start = end + 1
    return [*parts, text[start:]]


def _tail(text: str) -> str:
    start = text.rfind("\n", 0, max(0, len(text) - _MARGIN))
    return text[max(start, 0) :]
