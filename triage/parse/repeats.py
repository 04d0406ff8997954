"""The shortcut for large gdb dumps: a stack is read once, however many threads have it.

Two stacks are the same if their text differs only in pointer arguments and in the page numbers of
code addresses. A known stack is a stencil with holes there, which is quick to lay over a new one.
"""

import re
import struct
from collections.abc import Callable
from itertools import chain, cycle, pairwise
from typing import NamedTuple

from msgspec.structs import replace

from triage.model.snapshot import Frame, RepeatedFrames
from triage.parse.clean.paste import Paste, scrubbed
from triage.parse.dump import Section, Stack
from triage.parse.formats import gdb

_HOLE = re.compile(r"[=@]0x([0-9a-f]{5,})|\n#\d+ +0x([0-9a-f]+)[0-9a-f]{3} in ")
_HOLE_IN_BYTES = re.compile(_HOLE.pattern.encode())
_ADDRESS = re.compile(r"#\d+ +0x([0-9a-f]+) in ")
_MOST_OF_A_LENGTH = 16


class _Known(NamedTuple):
    frames: tuple[Frame, ...]
    starts: list[int]  # of each frame's line
    arguments: list[slice]


class _Stencil(NamedTuple):
    edges: list[int]
    cut: Callable[[bytes], object]  # gives the text between the holes
    first: object  # that text in the first stack: comparing is quicker than hashing
    first_known: _Known
    others: dict[object, _Known]


class _Frames(RepeatedFrames):
    __slots__ = ("_known", "text")

    def __init__(self, known: _Known, text: str) -> None:
        self.like = known.frames
        self._known = known
        self.text = text

    def arguments(self, index: int) -> str | None:
        text = self.text[self._known.arguments[index]]
        return (text if text.isprintable() and text.isascii() else scrubbed(text)) or None

    def frame(self, index: int) -> Frame:
        like, found = self.like[index], _ADDRESS.match(self.text, self._known.starts[index])
        address = int(found[1], 16) if found else like.address
        return replace(like, arguments=self.arguments(index), address=address)


class StackCache:
    def __init__(self, paste: Paste, feed_plainly: Callable[[str], None]) -> None:
        self._paste, self.feed_plainly = paste, feed_plainly
        self._stencils: dict[int, list[_Stencil]] = {}
        self._section: Section | None = None
        self._latest: dict[int, _Frames] = {}  # by length; with no arguments, texts recur whole
        self._held = ""
        self._credit = 300  # remembering costs time, so it stops in a dump that never repeats

    def feed(self, text: str) -> None:
        """Feed whole lines. The last block may go on in the next text, so it is held back."""
        before, blocks = gdb.plain_blocks(f"{self._held}\n{text}")
        if before:
            self.feed_plainly(before[1:])
        self._held = ""
        if blocks:
            header, *_, body = blocks.pop()
            self._read(blocks)
            self._held = f"\n{header}{body}"
            if len(body) > len(text):  # holding a long one would copy it again for every text
                self._feed_held()

    def finish(self) -> None:
        self._feed_held()
        self._paste.flush()

    def _feed_held(self) -> None:
        if self._held:
            self.feed_plainly(self._held[1:])
        self._held = ""

    def _read(self, blocks: list[gdb.Block]) -> None:
        paste, dump, latest = self._paste, self._paste.unlabelled, self._latest
        flushed = False
        for header, number, pthread, tid, name, body in blocks:
            if not (flushed := flushed or paste.flush_unlabelled()):
                self.feed_plainly(header + body)
                continue
            stack = dump.begin_thread(Stack(int(number), int(tid), int(pthread, 0), name))
            if dump.section is not self._section:  # another process, loaded at other addresses
                self._section, dump.section.numbered_down = dump.section, True
                self._stencils.clear()
                latest.clear()
            if (same := latest.get(len(body))) is not None and same.text == body:
                stack.repeated = same
            elif known := self._known_like(body):
                stack.repeated = latest[len(body)] = _Frames(known, body)
                self._credit += 1
            else:
                self.feed_plainly(body[1:])
                flushed = paste.flush_unlabelled()
                if self._credit > 0 and dump.stack is stack:
                    self._remember(body, stack.frames)

    def _known_like(self, body: str) -> _Known | None:
        data = body.encode(errors="replace")
        for _, cut, usual, usual_known, others in self._stencils.get(len(data), ()):
            rest = cut(data)
            if known := usual_known if rest == usual else others.get(rest) if others else None:
                return known
        return None

    def _remember(self, body: str, frames: list[Frame]) -> None:
        self._credit -= 1
        if (known := _known(body, frames)) is None:
            return
        data = body.encode(errors="replace")
        holes = (hole.span(hole.lastindex or 0) for hole in _HOLE_IN_BYTES.finditer(data))
        edges = [0, *chain.from_iterable(holes), len(data)]
        alike = self._stencils.setdefault(len(data), [])
        stencil = next((each for each in alike if each.edges == edges), None)
        if stencil:
            stencil.others[stencil.cut(data)] = known
            return
        fields = (f"{b - a}{kind}" for (a, b), kind in zip(pairwise(edges), cycle("sx")))
        cut = struct.Struct("".join(fields)).unpack
        alike[_MOST_OF_A_LENGTH - 1 :] = [_Stencil(edges, cut, cut(data), known, {})]


def _known(body: str, frames: list[Frame]) -> _Known | None:
    """The text must be these frames, one to a line, with pointers in arguments only."""
    lines = body.rstrip("\n").split("\n")[1:]
    if not len(lines) == body.count("\n#") == len(frames):
        return None
    starts, arguments, start = [], [], 1
    for line, frame in zip(lines, frames, strict=True):
        text = frame.arguments or ""
        before, found, after = scrubbed(line).partition(f"({text})") if text else (line, "()", "")
        if not (found and line.startswith(before) and line.endswith(after)) or _HOLE.search(
            before + after
        ):
            return None
        starts.append(start)
        span = start + len(before) + 1, start + len(line) - len(after) - 1
        arguments.append(slice(*span) if text else slice(0, 0))
        start += len(line) + 1
    return _Known(tuple(frames), starts, arguments)
