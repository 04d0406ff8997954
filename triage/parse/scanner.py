"""Runs the format readers over a text, line by line."""

import importlib
import pkgutil
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import chain

from triage.parse import formats
from triage.parse.dump import Dump, Format, Section
from triage.parse.limits import LONGEST_LINE, check_lines
from triage.parse.paste import Paste, scrubbed
from triage.parse.repeats import StackCache

_SAMPLE_LINES, _SAMPLE_SIZE = 3000, 1 << 18
_RANK_IN_NAME = re.compile(r"rank[-_. =]?(\d{1,7})(?!.*rank)", re.IGNORECASE)


@dataclass
class Scan:
    sections: list[Section] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    @property
    def has_frames(self) -> bool:
        return any(stack.frames for section in self.sections for stack in section.stacks)


@cache
def _formats() -> list[Format]:
    names = [module.name for module in pkgutil.iter_modules(formats.__path__)]
    return [importlib.import_module(f"{formats.__name__}.{name}").FORMAT for name in names]


def scan(
    pieces: Iterable[str], name: str, phrases: Iterable[str] = (), shortcut: bool = True
) -> Scan:
    """Read a text, cut anywhere. Other lines that hold one of `phrases` are kept as messages."""
    result = Scan()
    readers = [each.read for each in _formats()]
    notable = re.compile("|".join(map(re.escape, phrases)) or "(?!)")

    def read(line: str, dump: Dump) -> None:
        for index, reader in enumerate(readers):
            if reader(line, dump):
                if index:  # formats take distinct lines, so the order only affects speed
                    readers.insert(0, readers.pop(index))
                if line[0] == "#":
                    return
                break
        else:
            formats.read_other_line(line, dump)
        if found := notable.search(line, 0, 4096):
            result.messages.append(line[max(0, found.start() - 200) : found.end() + 300])

    chunks = _whole_lines(pieces, name)
    first = scrubbed(next(chunks))
    paste = Paste(
        first.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES],
        marker="|".join(each.marker for each in _formats()),
        start="|".join(each.start for each in _formats()),
        read=read,
    )
    stacks = StackCache(paste)
    feed = stacks.feed if shortcut and paste.width < 0 else stacks.feed_plainly
    for chunk in chain([first], chunks):
        # The shortcut scrubs only what it has not seen, but colour codes would hide its landmarks.
        feed(scrubbed(chunk) if "\x1b" in chunk else chunk)
    stacks.finish()

    named_rank = _RANK_IN_NAME.search("/".join(name.split("/")[-2:]))
    for label, dump in paste.dumps.items():
        result.unreadable += dump.unreadable
        for section in dump.sections:
            section.input = name
            section.host = label if isinstance(label, str) else None
            section.rank = label if isinstance(label, int) else named_rank and int(named_rank[1])
            result.sections.append(section)
    return result


def _whole_lines(pieces: Iterable[str], name: str) -> Iterator[str]:
    """At least one chunk, each without its last line end. The first is large enough to survey."""
    held, wanted = "", _SAMPLE_SIZE
    for piece in pieces:
        held += piece
        if len(held) < wanted or held.endswith("\r"):
            continue
        held = _with_plain_line_ends(held)
        if (end := held.rfind("\n")) < 0 and len(held) <= LONGEST_LINE:
            wanted = len(held) * 2
            continue
        check_lines(name, chunk := held[:end] if end >= 0 else held)
        yield chunk
        held, wanted = held[end + 1 :], 0
    check_lines(name, held := _with_plain_line_ends(held))
    yield held


def _with_plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
