"""The shortcut for large gdb dumps: a stack is read once, however many threads have it."""

import re
from itertools import accumulate

from triage.model import Frame, RepeatedFrames
from triage.parse.paste import Paste

_POINTER = re.compile(r"=0x([0-9a-f]{5,})")
_MOST_STACKS = 1 << 15


class _Frames(RepeatedFrames):
    __slots__ = ("_offsets", "_pointers")

    def __init__(self, like: tuple[Frame, ...], offsets: list[int], pointers: str) -> None:
        self.like = like
        self._offsets = offsets
        self._pointers = pointers

    def arguments(self, index: int) -> str | None:
        text = self.like[index].arguments
        start, end = self._offsets[index : index + 2]
        if text is None or start == end:
            return text
        parts = _POINTER.split(text)
        parts[1::2] = ["=0x" + digits for digits in self._pointers.split(" ", end)[start:end]]
        return "".join(parts)


class StackCache:
    def __init__(self, paste: Paste) -> None:
        self._paste = paste
        self._known: dict[str, tuple[tuple[Frame, ...], list[int]]] = {}

    def feed(self, text: str) -> None:
        """Feed whole lines. The blocks at both ends may be partial, so they take the plain path."""
        paste = self._paste
        first, *blocks = text.split("\nThread ")
        self._feed_lines(first)
        last = blocks.pop() if blocks else None
        dump = paste.unlabelled
        for block in blocks:
            header, _, body = block.partition("\n")
            before = dump.stack
            if not body.startswith("#0") or not paste.read_header("Thread " + header):
                self._feed_lines("Thread " + block)
                continue
            stack = dump.stack
            parts = _POINTER.split(body)
            key = "\0".join(parts[::2])
            if stack is not None and stack is not before and (known := self._known.get(key)):
                stack.repeated = _Frames(*known, " ".join(parts[1::2]))
                dump.section.tools["gdb"] = None
                continue
            self._feed_lines(body)
            paste.flush()
            if stack is not None and stack is not before and dump.stack is stack:
                self._remember(key, body, stack.frames, len(parts) // 2)
        if last is not None:
            self._feed_lines("Thread " + last)

    def _feed_lines(self, text: str) -> None:
        for line in text.split("\n"):
            self._paste.feed(line)

    def _remember(self, key: str, body: str, frames: list[Frame], pointers: int) -> None:
        counts = [len(_POINTER.findall(f.arguments)) if f.arguments else 0 for f in frames]
        only_frames = body.rstrip("\n").count("\n") + 1 == body.count("\n#") + 1 == len(frames)
        if only_frames and sum(counts) == pointers:
            if len(self._known) >= _MOST_STACKS:
                self._known.clear()
            self._known[key] = tuple(frames), [0, *accumulate(counts)]
