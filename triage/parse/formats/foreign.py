"""Dumps of languages whose runtimes have better tools of their own. They are only recognised."""

import re

from triage.parse.dump import Dump, Format

_JAVA = (
    "a Java thread dump, which triage does not read. `jstack -l PID` names Java's deadlocks at the "
    "end of its output"
)
_GO = (
    "a Go goroutine dump, which triage does not read. Pipe it into panicparse's `pp`, which groups "
    "the goroutines"
)
_JAVA_LINE = r'Full thread dump |"[^"]{0,200}" .{0,200}\bnid=\w|java\.lang\.Thread\.State: '
_ART_LOCK = r"- waiting to lock <0x"
_GO_LINE = r"goroutine (?:\d+ (?:gp=.{0,99})?\[[a-zA-Z]|profile: total \d)"
_SIGNS = {re.compile(f"{_JAVA_LINE}|{_ART_LOCK}"): _JAVA, re.compile(_GO_LINE): _GO}


def _read(line: str, dump: Dump) -> bool:
    advice = next((text for pattern, text in _SIGNS.items() if pattern.match(line)), None)
    dump.foreign = dump.foreign or advice
    return advice is not None


FORMAT = Format(
    _read,
    marker=f"{_JAVA_LINE}|{_ART_LOCK}|{_GO_LINE}",
)
