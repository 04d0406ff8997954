"""A job's log -> its lines, whole and without their prefixes, each with whose it is."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from triage.parse.clean.paste import scrubbed, with_plain_line_ends

_GLOBAL = re.compile(r"\[rank ?(\d{1,5})\]:? ?")
_BEFORE_GLOBAL = re.compile(r"(?=\[rank\d{1,5}\]:)")
_LOCAL = re.compile(r"\[[a-z_]*?default(\d{1,5})\]:")  # torchrun --tee
_TASK = re.compile(r"\s{0,5}(\d{1,5}):(?: |$)")  # srun --label
_ACTOR = re.compile(r"\(\w[\w.]* pid=(\d{1,10}(?:, ip=[^)]{1,60})?)\) ?")  # Ray
_NARROWEST, _LONGEST_LINE = 60, 4096


class Source(NamedTuple):
    """What a launcher's prefixes say of who wrote a line."""

    task: int | None = None  # a rank, or a node if the task is torchrun
    local_rank: int | None = None
    actor: str | None = None


class Line(NamedTuple):
    source: Source
    rank: int | None  # PyTorch's own prefix, which only some lines of a rank have
    text: str


def lines_of(text: str) -> Iterator[Line]:
    for whole in _unwrapped(scrubbed(with_plain_line_ends(text)).split("\n")):
        for line in _parted(whole) if whole.count("[rank") > 1 else [whole]:
            yield _without_prefixes(line[:_LONGEST_LINE])


def _parted(line: str) -> list[str]:
    """Ranks share the stream, so one may begin its line in the middle of another's."""
    prefix, *parts = _BEFORE_GLOBAL.split(line)
    return [prefix + "".join(parts[:1]), *parts[1:]]


def _without_prefixes(line: str) -> Line:
    task = _TASK.match(line)
    actor = _ACTOR.search(line) if " pid=" in line else None
    local = _LOCAL.search(line) if "default" in line else None
    rank = _GLOBAL.search(line) if "[rank" in line else None
    end = max((found.end() for found in (task, actor, local, rank) if found), default=0)
    source = Source(_number(task), _number(local), actor[1] if actor else None)
    return Line(source, _number(rank), line[end:].rstrip())


def _number(found: re.Match[str] | None) -> int | None:
    return int(found[1]) if found else None


def _unwrapped(lines: list[str]) -> Iterator[str]:
    """A terminal has wrapped the text if several lines are as long as the longest."""
    lengths = Counter(map(len, lines))
    width = max(lengths)
    if width < _NARROWEST or lengths[width] < 2:
        yield from lines
        return
    parts: list[str] = []
    for line in lines:
        if parts and _begins_line(line):
            yield "".join(parts)
            parts = []
        parts.append(line)
        if len(line) < width:
            yield "".join(parts)
            parts = []
    yield "".join(parts)


def _begins_line(line: str) -> bool:
    has_prefix = any(prefix.match(line) for prefix in (_GLOBAL, _LOCAL, _ACTOR, _TASK))
    return has_prefix or line.startswith(('  File "', "Traceback ("))
