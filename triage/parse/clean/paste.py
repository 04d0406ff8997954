"""Undoes what terminals, logs and Markdown do to a dump: prefixes, wraps and pager prompts."""

import re
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, pairwise

from triage.parse.dump import Dump
from triage.parse.limits import check_copies

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[(-+]?[0-~])")
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\ufeff\ufffd]")
_ODD_SPACE = re.compile("[\xa0\u2002-\u200a\u202f\u3000]")
_PAGER = re.compile(
    r"-{2,3}Type <(?:RET|return)>[^-]{10,70}-{2,3}(?:[cq]?$)?"
    r"|-{2,3}Type +(?:for more|to continue)[^-]{10,70}-{2,3}(?:[cq]?$)?"
)
_NOISE = re.compile(
    r"\((?:gdb|lldb|cuda-gdb|More stack)|No (?:locals|symbol table)|\d+\t|\[(?:Inferior|New |Sw)"
    r"|Backtrace stopped|[\w$]+ = |\[?\.\.\.?\]?$|[$%] "
)
_FENCE = re.compile(r"(?:```+|~~~)\w*$")
_DEBUGGER_FRAME = re.compile(
    r"# ?\d++(?! Frame 0x| +pc | 0x\w+ /)|(?:\* )?frame #|0x\w+ in "
    r"|(?:\* +)?\d+\s+(?:0x|Thread|LWP|process|in )"
)
_ENDS_IN_LOCATION = re.compile(
    r"(?: at .{1,400}:\d+(?: \[\w+\])?| from \S+| \+ \d+| \S+\.\w+:\d+(?::\d+)?|\+0x\w+\))$"
)
_SECOND_FRAME = re.compile(r"(?<=  )(?=#\d+ +(?:0x[0-9a-f]+ |<signal|[\w:~]+ \(\w*[=)]))")
_RANK = re.compile(r"\[(?:rank ?|default)(\d{1,7})\]|\[\d+,(\d{1,7})\]<std")
# People sum up like ranks: `ranks 0-3,7:`, or by their kind of parallelism, as in `DP0,3:`.
_RANKS = re.compile(r"\s*(?i:ranks?|[dtpe]p) ?((?:\d{1,7}[,-] ?){0,999}\d{1,7}):\s*$")
_NUMBER_LABEL = re.compile(r"\s*(?:(\d{1,7}):|\[(\d{1,7})\])\s")
_HOST_LABEL = re.compile(r"([a-z][\w.-]*\d[\w.-]*):\s+$")
_PREFIX_PART = re.compile(r"(\d+)|(\s+)|.")

_PLAIN_BYTES = bytes([9, 10, *range(32, 127)])
_LONGEST_PREFIX = 240
_MOST_JOINS = 300

Label = tuple[int, ...] | str | None  # ranks, a host, or neither


def scrubbed(text: str) -> str:
    """Text without colour codes, invisible characters and odd spaces."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    odd = set(text.encode(errors="replace").translate(None, _PLAIN_BYTES).decode())
    meant = {character: _meant_for(character) for character in odd}
    for character, plain in meant.items():
        text = text if plain == character else text.replace(character, plain)
    return text


def with_plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _meant_for(character: str) -> str:
    if character in "\u201c\u201d":
        return '"'
    return " " if _ODD_SPACE.match(character) else "" if _INVISIBLE.match(character) else character


class _Stream:
    """The lines of one rank. The last is held back in case the next one continues it."""

    def __init__(self) -> None:
        self.dump = Dump()
        self.parts: list[str] = []
        self.indent = 0
        self.margin = _LONGEST_PREFIX  # the least indent of any line of the dump
        self.raw = ""  # the last physical line
        self.cut_by_pager = False
        self.gap = False
        self.hangs = False  # a person wrote its label, maybe before its first line only


class Paste:
    """Takes physical lines, and gives `read` whole ones with the `Dump` of their rank."""

    def __init__(
        self, sample: list[str], marker: str, start: str, read: Callable[[str, Dump], None]
    ) -> None:
        self._marker = re.compile(rf"(?<![\w#])(?:{marker})")
        self._start = re.compile(f"{marker}|{start}")
        self._read = read
        self._prefix: re.Pattern[str] | None = None
        self._streams: dict[Label, _Stream] = {None: _Stream()}
        self._stream = self._streams[None]
        self._numbers_are_ranks = _labels_repeat(sample)
        self.width = self._wrap_width(sample)

    @property
    def dumps(self) -> dict[Label, Dump]:
        return {label: stream.dump for label, stream in self._streams.items()}

    @property
    def unlabelled(self) -> Dump:
        return self._streams[None].dump

    def feed(self, raw: str) -> None:
        stream = self._stream
        if raw[:1] == "#" and raw[1:2].isdigit() and "--" not in raw and "  #" not in raw:
            self._hold(self._streams[None], raw, raw, 0)
            self._stream.margin = 0
            return
        cut = False
        if "--Type " in raw:
            raw, cuts = _PAGER.subn("", raw)
            cut = bool(cuts)
        learned = self._prefix.match(raw) if self._prefix else None
        text = raw[learned.end() if learned else 0 :].lstrip()
        indent = len(raw) - len(text)
        starts = self._start.match(text, 0, 4096) is not None
        if not starts and self._was_wrapped(stream) and text and not _FENCE.match(text):
            self._rejoin(stream, raw, indent)
            stream.cut_by_pager = cut
            return
        found = None if starts or not text else self._marker.search(raw[:4096])
        if found and found.start() <= _LONGEST_PREFIX:
            starts, indent, text = True, found.start(), raw[found.start() :]
            self._prefix = _pattern_like(raw[:indent])
            self._stream_of(raw[:indent]).margin = indent
        hangs_under_label = stream.hangs and indent >= stream.margin and raw[:indent].isspace()
        if (starts or learned) and not hangs_under_label:
            stream = self._stream_of(raw[:indent])
        if starts:
            stream.margin = min(stream.margin, indent)
            for piece in _SECOND_FRAME.split(text) if "  #" in text else [text]:
                self._hold(stream, raw, piece, indent)
            stream.cut_by_pager = cut
        elif not text or _FENCE.match(text):
            stream.gap = stream.gap or not cut
        elif (joint := _joint(stream, text, indent)) is not None:
            stream.parts += [joint, text]
            stream.raw, stream.gap, stream.cut_by_pager = raw, False, cut
        else:
            self._hold(stream, raw, text, indent)

    @property
    def indent(self) -> int:
        """Where the text of the latest line began."""
        return self._stream.indent

    def is_same_stream(self, prefix: str, other: str) -> bool:
        labels = (_label_in(each, self._numbers_are_ranks) for each in (prefix, other))
        return prefix == other or (self._prefix is not None and len(set(labels)) == 1)

    def flush_latest(self) -> Dump:
        """Reads the latest line, which the caller knows to be whole."""
        self._hold(self._stream, "", "", 0)
        return self._stream.dump

    def flush_unlabelled(self) -> bool:
        """Read the held line, unless ranks are interleaved: then theirs may not be finished."""
        if len(self._streams) > 1:
            return False
        self.flush()
        return True

    def flush(self) -> None:
        for stream in self._streams.values():
            if stream.parts:
                self._hold(stream, "", "", 0)

    def _hold(self, stream: _Stream, raw: str, text: str, indent: int) -> None:
        if stream.parts:
            stream.dump.indent = stream.indent
            self._read("".join(stream.parts).rstrip(), stream.dump)
        stream.dump.after_gap = stream.gap
        stream.parts = [text] if text else []
        stream.raw, stream.indent = raw, indent
        stream.gap = stream.cut_by_pager = False
        self._stream = stream

    def _was_wrapped(self, stream: _Stream) -> bool:
        if not stream.parts:
            return False
        at_margin = len(stream.raw) == self.width and not stream.raw.endswith("  ")
        return stream.cut_by_pager or (at_margin and not stream.gap)

    def _rejoin(self, stream: _Stream, raw: str, indent: int) -> None:
        # A prefix that was added after the wrap stands before the second half too.
        stream.parts.append(raw[stream.margin :] if indent >= stream.margin else raw)
        stream.raw, stream.gap = raw, False

    def _stream_of(self, prefix: str) -> _Stream:
        if (label := _label_in(prefix, self._numbers_are_ranks)) not in self._streams:
            stream = self._streams[label] = _Stream()
            stream.hangs = stream.dump.section.summed_up = _RANKS.match(prefix) is not None
        return self._streams[label]

    def _wrap_width(self, sample: list[str]) -> int:
        """The terminal's width, if the longest lines of the dump were cut at it. Else -1."""
        longest_first = sorted(sample, key=len, reverse=True)
        width = next((len(line) for line in longest_first if self._marker.search(line[:4096])), 0)
        cut = whole = 0
        for line, following in pairwise(sample):
            if len(line) == width and (mark := self._marker.search(line[:4096])):
                next_mark = self._marker.search(following[:4096])
                shared = _pattern_like(line[: min(mark.start(), _LONGEST_PREFIX)]).match(following)
                text = following[shared.end() if shared else 0 :].lstrip()
                indented = len(following) - len(text) > mark.start() + 1
                is_other = (
                    _NOISE.match(text) or _FENCE.match(text) or self._start.match(text, 0, 4096)
                )
                ends = next_mark or indented or not text or is_other
                whole += bool(ends)
                cut += not ends
        several = sum(len(line) == width for line in sample) > 1
        return width if width >= 40 and several and cut > whole else -1


@lru_cache(maxsize=256)
def _ranks_in(text: str) -> tuple[int, ...]:
    """`0-2,5` -> 0, 1, 2, 5"""
    runs = [
        range(int(ends[0]), int(ends[-1]) + 1) for ends in (r.split("-") for r in text.split(","))
    ]
    check_copies(sum(map(len, runs)))
    return tuple(dict.fromkeys(chain(*runs)))


def _joint(stream: _Stream, text: str, indent: int) -> str | None:
    """What goes between the held line and `text` if that continues it, or else None."""
    if not stream.parts or len(stream.parts) > 2 * _MOST_JOINS:
        return None
    if not _DEBUGGER_FRAME.match(stream.parts[0]):
        return None
    tail = "".join(part[-600:] for part in stream.parts[-9:])[-600:].rstrip()
    if _ENDS_IN_LOCATION.search(tail):
        return " " if text.startswith("from ") and " from " not in tail else None
    if text.startswith(("at ", "from ")) or tail.endswith((" at", " from", " in")):
        return None if text.startswith(("(gdb)", "(lldb)")) else " "
    opened = sum(part.count("(", 0, 1 << 15) - part.count(")", 0, 1 << 15) for part in stream.parts)
    indented = indent > stream.indent + 1
    if _NOISE.match(text) and not (opened > 0 and indented and tail.endswith((",", "{"))):
        return None
    awaits_arguments = " in " in stream.parts[0][:40] and not any("(" in p for p in stream.parts)
    if opened > 0 or awaits_arguments or tail.endswith(",") or indent >= stream.indent + 20:
        return " " if indented or tail.endswith(",") else ""
    if text.startswith("(") and indented:
        return " "
    return "" if re.search(r"\) at \S+$", tail) and re.fullmatch(r"\S*:\d+", text) else None


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def _pattern_like(prefix: str) -> re.Pattern[str]:
    """Matches this prefix on other lines, where its numbers and spacing differ."""
    parts = _PREFIX_PART.finditer(prefix.strip().removesuffix("*").rstrip())
    return _compiled(
        r"\s*+" + "".join(r"\d++" if p[1] else r"\s*+" if p[2] else re.escape(p[0]) for p in parts)
    )


@lru_cache(maxsize=64)  # neighbouring lines share a prefix
def _label_in(prefix: str, numbers_are_ranks: bool) -> Label:
    if not prefix.strip():
        return None
    numbered = numbers_are_ranks and _NUMBER_LABEL.match(prefix)
    if rank := _RANK.search(prefix) or numbered:
        return (int(rank[1] or rank[2]),)
    if ranks := _RANKS.match(prefix):
        return _ranks_in(ranks[1])
    host = _HOST_LABEL.match(prefix)
    return host[1] if host else None


def _labels_repeat(sample: list[str]) -> bool:
    """`3: ` is a launcher's label if it comes again, and an editor's line number if not."""
    labels = Counter(found[0] for line in sample if (found := _NUMBER_LABEL.match(line)))
    return len(labels) * 2 <= labels.total()
