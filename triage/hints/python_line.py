"""A line of Python source -> the wait that it shows."""

import re
from typing import Literal, NamedTuple

_TAKES_LOCK = re.compile(r"(?:async )?with ([\w.]+):|.*?([\w.]+)\.acquire\(")
_WAITS = re.compile(r"([\w.]*)\.(?:get|join|wait|wait_for)\(")
_TIMEOUT = re.compile(r"timeout ?= ?(?!None)")


class Statement(NamedTuple):
    action: Literal["with", "acquire", "wait", "sleep", "other"]
    lock: str | None = None  # the expression, such as `self.lock`


def statement(source: str | None) -> Statement:
    text = (source or "")[:300]
    if found := _TAKES_LOCK.match(text):
        return Statement("with", found[1]) if found[1] else Statement("acquire", found[2])
    if text.startswith(("with ", "async with ")):
        return Statement("with")
    if "sleep(" in text:
        return Statement("sleep")
    found = _WAITS.search(text)
    return Statement("wait", found[1]) if found else Statement("other")


def gives_timeout(source: str) -> bool:
    return _TIMEOUT.search(source) is not None
