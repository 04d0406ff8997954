"""Runs the format readers over a text, line by line."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from operator import attrgetter

from triage.parse import formats, ips
from triage.parse.clean.paste import Label, Paste, scrubbed, with_plain_line_ends
from triage.parse.dump import Dump, Format, Section
from triage.parse.formats import gdb
from triage.parse.frame_runs import FrameRuns
from triage.parse.limits import LONGEST_LINE, check_copies, check_lines
from triage.parse.repeats import StackCache

_SAMPLE_LINES, _SAMPLE_SIZE = 3000, 1 << 18
_RANK_IN_NAME = re.compile(r"rank[-_. =]?(\d{1,7})(?!.*rank)", re.IGNORECASE)


@dataclass
class Scan:
    sections: list[Section] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    foreign: str | None = None  # says which other language's dump it holds, and what reads that

    @property
    def has_frames(self) -> bool:
        return any(stack.has_frames for section in self.sections for stack in section.stacks)

    @property
    def has_dump(self) -> bool:
        """Whether it has more than the tracebacks of exceptions."""
        stacks = (stack for section in self.sections for stack in section.stacks)
        return any(stack.has_frames and not stack.incidental for stack in stacks)


def scan(
    pieces: Iterable[str], name: str, phrases: Iterable[str] = (), shortcut: bool = True
) -> Scan:
    """Read a text, cut anywhere. Other lines that hold one of `phrases` are kept as messages."""
    result = Scan()
    # Colour codes would hide the landmarks of the shortcuts, which scrub only what is new to them.
    chunks: Iterator[str] = (scrubbed(c) if "\x1b" in c else c for c in _whole_lines(pieces, name))
    first = next(chunks)
    if (start := ips.report_start(first)) is not None:
        dumps: Mapping[Label, Dump] = {
            None: ips.read_report(scrubbed("\n".join([first[start:], *chunks])), name)
        }
    else:
        chunks = chain([first], chunks)
        if shortcut and len(first) > _SAMPLE_SIZE // 2:
            chunks = _filtered(chunks, phrases)
        dumps = _read(chunks, phrases, result.messages, shortcut)

    check_copies(sum(len(k) * len(d.sections) for k, d in dumps.items() if isinstance(k, tuple)))
    for label, dump in dumps.items():
        result.unreadable += dump.unreadable
        result.foreign = result.foreign or (dump.foreign and f"{name} holds {dump.foreign}")
        host = label if isinstance(label, str) else None
        for rank in label if isinstance(label, tuple) else [rank_in_name(name)]:
            result.sections += (replace(s, input=name, host=host, rank=rank) for s in dump.sections)
    return result


def rank_in_name(name: str) -> int | None:
    """Goes by the name of the file or of its folder."""
    found = _RANK_IN_NAME.search("/".join(name.split("/")[-2:]))
    return int(found[1]) if found else None


def _filtered(chunks: Iterator[str], phrases: Iterable[str]) -> Iterator[str]:
    """Drops the log around the dumps. The first chunk is again large enough to survey."""
    from triage.parse.clean.log_filter import LogFilter

    kept = LogFilter(phrases).filtered(chunks)
    first, size = [], 0
    for chunk in kept:
        first.append(chunk)
        if (size := size + len(chunk)) > _SAMPLE_SIZE // 2:
            break
    return chain(["\n".join(first)], kept)


def _read(
    chunks: Iterator[str], phrases: Iterable[str], messages: list[str], shortcut: bool
) -> Mapping[Label, Dump]:
    first, more = scrubbed(next(chunks)), list(islice(chunks, 1))
    known = formats.formats_for(None if more else first)
    paste = Paste(
        first.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES],
        marker="|".join(each.marker for each in known),
        start="|".join(each.start for each in known),
        read=_LineReader(known, phrases, messages).read,
    )

    def feed_lines(text: str) -> None:
        for line in scrubbed(text).split("\n"):
            paste.feed(line)

    runs = FrameRuns(paste, known)
    stacks = StackCache(paste, lambda text: runs.feed(scrubbed(text).split("\n")))
    feed = stacks.feed if shortcut and paste.width < 0 else feed_lines
    for chunk in chain([first], more, chunks):
        feed(chunk)
    stacks.finish()
    return paste.dumps


class _LineReader:
    def __init__(self, known: list[Format], phrases: Iterable[str], messages: list[str]) -> None:
        self._notable = re.compile("|".join(map(re.escape, phrases)) or "(?!)")
        self._messages = messages
        self._readers = [each.read for each in known]
        hashed = (each for each in known if each.hash_turn is not None)
        self._of_hash = [each.read for each in sorted(hashed, key=attrgetter("hash_turn"))]

    def read(self, line: str, dump: Dump) -> None:
        is_hashed = line[0] == "#"
        readers = self._of_hash if is_hashed else self._readers
        if is_hashed and gdb.is_next_frame(line, dump):  # as most lines of a large dump are
            readers = [gdb.FORMAT.read]
        for reader in readers:
            if reader(line, dump):
                dump.after_text = False
                if is_hashed:
                    return
                if reader is not readers[0]:  # they take distinct lines, so order is only speed
                    readers.remove(reader)
                    readers.insert(0, reader)
                break
        else:
            formats.read_other_line(line, dump)
        if found := self._notable.search(line, 0, 4096):
            self._messages.append(line[max(0, found.start() - 200) : found.end() + 300])


def _whole_lines(pieces: Iterable[str], name: str) -> Iterator[str]:
    """Yields chunks without their last line end. The first is large enough to survey."""
    held, wanted = "", _SAMPLE_SIZE
    for piece in pieces:
        held += piece
        if len(held) < wanted or held.endswith("\r"):
            continue
        held = with_plain_line_ends(held)
        if (end := held.rfind("\n")) < 0 and len(held) <= LONGEST_LINE:
            wanted = len(held) * 2
            continue
        check_lines(name, chunk := held[:end] if end >= 0 else held)
        yield chunk
        held, wanted = held[end + 1 :], 0
    check_lines(name, held := with_plain_line_ends(held))
    yield held
