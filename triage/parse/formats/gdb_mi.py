"""GDB/MI records: `-stack-list-frames`, `-thread-info`, and console output in `~"..."`."""

import re
from typing import Any

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import gdb, number
from triage.parse.frames.grammar import fits_grammar, function_name

_RECORD = re.compile(r'\d*\^done,(?:stack=|threads=|new-thread-id=)|~"')
_SELECTS = re.compile(r"\d*-stack-list-frames .*--thread (\d{1,9})")
_LONGEST_RECORD = 1 << 20


def payload(line: str) -> Any:
    """A record's content, or None if it is damaged."""
    from pygdbmi.gdbmiparser import parse_response

    if not fits_grammar("mi", line):
        return None
    try:
        if line[0] == "~":  # pygdbmi takes quadratic time over what follows the last escape
            return parse_response(line[:-1] + '\\n"')["payload"][:-1]
        return parse_response(line)["payload"]
    except (ValueError, RecursionError):
        return None


def frame_of(fields: Any) -> Frame:
    def text(key: str, pattern: str = ".+") -> str | None:
        value = fields.get(key) if isinstance(fields, dict) else None
        return value if isinstance(value, str) and re.fullmatch(pattern, value) else None

    symbol = text("func") or "??"
    signal = symbol == "<signal handler called>"
    return Frame(
        function=None if signal else function_name(symbol),
        address=number(text("addr", "0x[0-9a-f]{1,16}")),
        file=text("fullname") or text("file"),
        line=number(text("line", "[0-9]{1,9}")),
        module=text("from"),
        signal=signal,
    )


def _read(line: str, dump: Dump) -> bool:
    if found := _SELECTS.match(line):
        dump.selected = dump.begin_thread(Stack(int(found[1])))
        return True
    if not _RECORD.match(line):
        return False
    content = payload(line) if len(line) <= _LONGEST_RECORD else None
    if isinstance(content, str):
        _read_console(content, dump)
    elif isinstance(content, dict):
        _read_result(content, dump)
    else:
        dump.unreadable.append(line[:200])
    return True


def _read_console(text: str, dump: Dump) -> None:
    """gdb may split one console line over several records."""
    *lines, dump.console = (dump.console[:_LONGEST_RECORD] + text).split("\n")
    for line in filter(None, map(str.strip, lines)):
        gdb.FORMAT.read(line, dump)


def _read_result(content: dict[str, Any], dump: Dump) -> None:
    if str(selected := content.get("new-thread-id"))[:9].isdecimal():
        dump.selected = dump.begin_thread(Stack(int(str(selected)[:9])))
    for row in _items(content, "threads"):
        if isinstance(row, dict):
            name = f' "{row["name"]}"' if "name" in row else ""
            gdb.FORMAT.read(f"Thread {row.get('id')} ({row.get('target-id')}{name}):", dump)
            dump.add_frame("gdb", frame_of(row.get("frame")), 0)
            dump.stack = None
    for level, fields in enumerate(_items(content, "stack")):
        dump.add_frame("gdb", frame_of(fields), level)


def _items(content: dict[str, Any], key: str) -> list[Any]:
    value = content.get(key)
    return value if isinstance(value, list) else []


FORMAT = Format(_read, marker=r"\d*\^done,|\d*-stack-list-frames", start='~"')
