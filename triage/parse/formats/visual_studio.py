"""Rows copied from Visual Studio's Call Stack and Threads windows, and from Process Explorer."""

import re

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name
from triage.parse.frames.windows import undecorated

_MODULE = r"[\w.+-]{1,200}\.(?i:dll|exe|pyd|sys|ocx|node)"
# `>	[Inline Frame] app.exe!Deck::stop(int fade) Line 74	C++`. A paste may have spaces for tabs.
_FRAME = re.compile(
    rf"(?:>\s*)?(?P<inlined>\[Inline Frame\] )?(?P<module>{_MODULE})!(?P<symbol>.{{1,4000}}?)"
    r"(?: ?\+ ?0x[0-9a-f]+(?: bytes)?)?(?:\s+\[?Line (?P<line>\d{1,9})\]?(?: \+ 0x\w+ bytes)?)?"
    r"(?:\s+(?:Unknown|C\+\+|C|C#|Python)(?:\s.*)?)?$"
)
_NO_NAME = re.compile(r"[0-9a-fA-F]{8,16}\(\)")
# `Not Flagged	>	11820	0	Main Thread	Main Thread	app.exe!Deck::stop`
_THREAD = re.compile(
    r"(?:Not [Ff]lagged|Flagged)\s+(?:>\s+)?(\d{1,10}|0x[0-9A-Fa-f]{1,8})\s+"
    r"(?:\d+\s+)?(Main Thread)?"
)
_BETWEEN_FRAMES = ("[External Code]", "[Frames below may be", "[Managed to", "[Native to", "at ")


def _read(line: str, dump: Dump) -> bool:
    if found := _THREAD.match(line):
        name = "MainThread" if found[2] else None
        dump.begin_thread(Stack(tid=number(found[1]), name=name, tool="Visual Studio"))
    elif found := _FRAME.match(line):
        symbol = found["symbol"].strip()
        frame = Frame(
            None if _NO_NAME.fullmatch(symbol) else function_name(undecorated(symbol)),
            line=number(found["line"]),
            module=found["module"],
            inlined=bool(found["inlined"]),
        )
        dump.add_unnumbered("Visual Studio", frame)
    else:
        is_open = dump.stack is not None and dump.stack.tool == "Visual Studio"
        return is_open and line.startswith(_BETWEEN_FRAMES)
    return True


FORMAT = Format(
    _read,
    marker=rf"(?:Not [Ff]lagged|Flagged)\s+[>\d]|(?:\[Inline Frame\] )?(?<![.+-]){_MODULE}!\S",
    start=rf">\s*(?:\[Inline Frame\] )?{_MODULE}!",
)
