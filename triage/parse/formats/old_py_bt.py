"""`py-bt` as Python 2 prints it, and `py-bt-full`. The numbers are those of gdb's own frames."""

import re

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number

_CALLS = (
    r"Frame 0x\w+, for file (?P<file>.+?), line (?P<line>\d{1,9}|\?), in (?P<name>\S+)"
    r"|file '(?P<older_file>[^']+)', in '(?P<older_name>[^']+)'"
)
# gdb's script takes any timed wait for the GIL, so these say nothing.
_REMARKS = (
    r"Waiting for (?:a lock|the GIL)|Garbage-collecting|<(?:built-in|method-wrapper|unknown at) "
    r"|\((?:frame information optimized|unable to read python frame)"
)
# `#4 Frame 0x7f21d86c, for file /usr/lib/python2.7/Queue.py, line 118, in put (self=<Queue>)`
_LINE = re.compile(rf"#(?P<number>\d{{1,9}}) (?:{_CALLS}|{_REMARKS})")


def _read(line: str, dump: Dump) -> bool:
    if not (found := _LINE.match(line)):
        return False
    stack, count = dump.stack, int(found["number"])
    is_ours = stack and (not stack.frames or (stack.tool == "python" and count > stack.gdb_level))
    if not (stack and is_ours):
        shown = stack if stack and stack.headed and stack.tool != "python" else dump.selected
        stack = dump.begin_thread(Stack(headed=False, selected=shown))
    stack.gdb_level, dump.echo_indent = count, None
    if name := found["name"] or found["older_name"]:
        file, line_number = found["file"] or found["older_file"], (found["line"] or "").strip("?")
        dump.add_frame("python", Frame(name, file=file, line=number(line_number), python=True))
        dump.echo_indent = dump.indent
    return True


FORMAT = Format(
    _read,
    marker=rf"#\d+ (?:Frame 0x\w+, for file |file '|{_REMARKS})",
    hash_turn=0,
)
