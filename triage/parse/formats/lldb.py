"""lldb's `bt` and `bt all`."""

import re

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack, UsualFrame
from triage.parse.formats import number
from triage.parse.frames.grammar import FrameGrammar

_GRAMMAR = FrameGrammar("lldb")

# `  * frame #0: 0x00007f6b libc.so.6`read at read.c:26:10`
_FRAME = re.compile(r"(?:\* )?frame #(\d{1,9}):\s*(?:0x([0-9a-f]{1,16})\s*)?")
# `* thread #1, name = 'python', stop reason = signal SIGSTOP`
_USUAL_FRAME = re.compile(r"frame #(\d{1,9}): 0x([0-9a-f]{16}) ([^\\#\s][^\\#]*\S)$")
_HEADER = re.compile(r"(\* )?thread #(\d{1,9})(?:[:,]\s*(?:tid = (0x[0-9a-f]{1,16}|\d{1,19}))?|$)")
_NAME = re.compile(r"name = '([^']*)'")
_STOP = re.compile(r"stop reason = (?:signal (SIG\w+)|(EXC_(?:BAD_\w+|ARITHMETIC|CRASH)))")
_WINDOWS_STOP = re.compile(r"stop reason = Exception (0xc0\w{6})")
_STOPPED = re.compile(r"Process (\d{1,10}) (?:stopped|(detached))")
_ALL_THREADS = re.compile(r"(?:bt|th\w* b\w*) all")


def _read(line: str, dump: Dump) -> bool:
    if found := _FRAME.match(line):
        address = int(found[2], 16) if found[2] else None
        text, count = line[found.end() :], int(found[1])
        frame = _GRAMMAR.frame(text, address, number=count) if text else None
        if frame or address is not None:
            dump.add_frame("lldb", frame or Frame(address=address), count)
        else:
            dump.unreadable.append(line[:200])
    elif found := _HEADER.match(line):
        name, stop = _NAME.search(line), _STOP.search(line)
        stack = Stack(int(found[2]), number(found[3]), name=name and name[1])
        # For a core, lldb shows the fatal signal on threads that did not get it.
        stack.signal = stop[1] or stop[2] if stop and found[1] else None
        if found[1] and (exception := _WINDOWS_STOP.search(line)):
            stack.signal = f"EXCEPTION_{exception[1]}"
        dump.begin_thread(stack)
    elif found := _STOPPED.match(line):
        if found[2]:
            dump.section.pid = int(found[1])
        dump.begin_process(None if found[2] else int(found[1]))
    elif line.startswith("(lldb)"):
        dump.prompt(line[6:].strip())
        dump.section.lists_all |= _ALL_THREADS.match(dump.command) is not None
    else:
        return False
    return True


FORMAT = Format(
    _read,
    marker=r"(?:\* )?(?:frame #\d+:|thread #\d+[,:])|\(lldb\) |Process \d+ (?:stopped|detached)",
    start=r"(?:\* )?thread #\d+$",
    usual_frame=UsualFrame("lldb", _USUAL_FRAME, _GRAMMAR.frame),
)
