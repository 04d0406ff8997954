"""The `@ 0x...` traces of glog, abseil and folly."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame
from triage.parse.clean.lookalikes import NOT_IN_SENTENCE
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name

_START = r"(PC: )?@\s+(?:0x([0-9a-f]{1,16})|([0-9a-f]{16}))(?:\s+|$)"
# `@     0x7fcf2274db39  Queue::pop()`. abseil has the frame's size before the name.
_FRAME = re.compile(_START + r"(?:(?:\d+|\(unknown\))\s+)?")
_THREAD = re.compile(r"TID (\d{1,10}) ?\((.*)\):$")  # of a server's page of stacks
_PLACE = re.compile(r" \((\S+\.\w+):(\d{1,9})\)$")
_SOURCE = re.compile(r"(?:-> )?(\S+\.\w+):(\d{1,9})$")  # folly's, under its frame
# `*** SIGSEGV (@0x0) received by PID 41 (TID 0x7f25)`, `*** Signal 11 (SIGSEGV) (0x0) received`
_RECEIVED = r"\*\*\* (?:Signal \d+ \()?(SIG\w+)\)?.{0,40}? received "
_HEADER = re.compile(rf"{_RECEIVED}(?:by PID (\d{{1,10}}))?|\*\*\* Check failure stack trace")


def _read(line: str, dump: Dump) -> bool:
    stack = dump.stack
    is_ours = stack is not None and stack.tool == "glog"
    if (found := _FRAME.match(line)) and not line.startswith("0x", found.end()):
        _read_frame(line[found.end() :], int(found[2] or found[3], 16), bool(found[1]), dump)
    elif found := _HEADER.match(line):
        # glog prints the `PC:` line before this one.
        if not (stack and is_ours and stack.incidental):
            stack = dump.begin_thread(Stack())
        stack.headed, stack.signal = True, found[1] or "SIGABRT"
        dump.section.pid = dump.section.pid or number(found[2])
    elif found := _THREAD.match(line):
        is_same = stack is not None and stack.tid is not None and not stack.frames
        following = dump.begin_thread(Stack(tid=int(found[1]), name=found[2]))
        following.frames = (
            stack.frames if stack and is_same else []
        )  # both headers are of one stack
    elif stack and is_ours and (found := _SOURCE.match(line)):
        if stack.frames[-1].file is None:
            stack.frames[-1] = replace(stack.frames[-1], file=found[1], line=int(found[2]))
    else:
        return False
    return True


def _read_frame(text: str, address: int, is_pc: bool, dump: Dump) -> None:
    if text.startswith("... and at least"):
        return
    is_unknown = text in ("", "(unknown)", "(not found)")
    place = _PLACE.search(text, max(0, len(text) - 600))
    function = None if is_unknown else function_name(text[: place.start() if place else None])
    frame = Frame(function, address, None, place and place[1], number(place and place[2]))
    if is_pc and (dump.stack is None or dump.stack.frames):
        dump.begin_thread(Stack(headed=False))
    stack = dump.add_unnumbered("glog", frame)
    # The `PC:` line stands for the top frame, unless the trace has that beneath its handler.
    if len(stack.frames) > 1 and stack.pc in (0, address):
        del stack.frames[0]
        stack.pc = None
    stack.pc, stack.incidental = address if is_pc else stack.pc, is_pc


FORMAT = Format(
    _read,
    marker=rf"(?:PC: )?{NOT_IN_SENTENCE}@\s+(?:0x[0-9a-f]{{4,16}}|[0-9a-f]{{16}})(?:\s|$)"
    r"|PC: @|TID \d+ ?\(.*\):$"
    rf"|{_RECEIVED}|\*\*\* Check failure stack",
)
