"""A frame's printed arguments -> the numbers and pointers among them."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from triage.model.snapshot import Frame, RepeatedFrames, Thread

_STRING = re.compile(r'"(?>(?:[^"\\]|\\.)*)"?')
# `n=3`, `mutex=mutex@entry=0x5563 <lock+8>`, `from=@0x7ffe: {...}`
_NUMBER = re.compile(
    r"(?:^|, ?)(\w+)(?:@entry)?=(?:\w+@entry=)?@?(?:0x([0-9a-f]{1,16})|(\d{1,20}))\b"
    r"(?: <(?!error)(.{1,999}?)>(?=, ?\w+[=@]|$))?"
)
_PAGE = re.compile(r"0x0*([0-9a-f]*)[0-9a-f]{3}\b")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}\b")
_LONGEST_READ = 4096


class Value(NamedTuple):
    number: int
    symbol: str | None = None  # what the debugger says that a pointer points to


def arguments(thread: Thread, index: int) -> Mapping[str, Value]:
    """The arguments of one frame that are numbers or pointers, in their order."""
    return _values(_text(thread, index)[:_LONGEST_READ])


def argument(thread: Thread, index: int, name: str) -> Value | None:
    """Quicker, where most frames have no such argument."""
    text = _text(thread, index)
    return _values(text[:_LONGEST_READ]).get(name) if name in text else None


def pages_pointed_to(thread: Thread, indexes: Iterable[int]) -> list[str]:
    """Searches the arguments of these frames at once, which is much quicker than one by one."""
    frames = thread.frames
    if isinstance(frames, RepeatedFrames):
        texts: Iterable[str | None] = map(frames.arguments, indexes)
    else:
        texts = [frames[index].arguments for index in indexes]
    return _PAGE.findall(" ".join(filter(None, texts)))


def page_of(address: int) -> str:
    """The address's page, as `pages_pointed_to` spells it."""
    return f"{address:x}"[:-3]


def has_unreadable_arguments(frame: Frame) -> bool:
    """The debugger could not read the frame's own part of the stack."""
    return "error reading variable: Cannot access memory" in (frame.arguments or "")


def _text(thread: Thread, index: int) -> str:
    frames = thread.frames
    if isinstance(frames, RepeatedFrames):
        return frames.arguments(index) or ""
    return frames[index].arguments or ""


@lru_cache(maxsize=4096)
def _values(text: str) -> Mapping[str, Value]:
    found = _NUMBER.findall(_STRING.sub("", text) if '"' in text else text)
    return {
        name: Value(
            int(pointer, 16) if pointer else int(decimal),
            (symbol and _RUST_HASH.sub("", symbol)) or None,
        )
        for name, pointer, decimal, symbol in found
    }
