"""eu-stack, and the stacks that systemd's coredumpctl prints with the same library."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.frames.grammar import FrameGrammar

_GRAMMAR = FrameGrammar("elfutils")

# `#1  0x00007f5c Queue::pop()`. With -a, `- 1` marks a return address.
_FRAME = re.compile(r"# ?(\d{1,9})\s+0x([0-9a-f]{1,16})(?:\s++(?:- 1\s+)?(?!in\b|\[PAC\])|$)")
_AS_GDB_PRINTS = re.compile(r" \((?:\w+=|\)(?:$| from ))| at \S+:\d+$| from \S+$")
_SOURCE = re.compile(r"([^\s:]+[./]\w+):(\d{1,9})(?::\d+)?$")  # under its frame, with -s
_HEADER = re.compile(r"(?:TID|Stack trace of thread) (\d{1,10}):(?=\s*(?:#|$))")
_PROCESS = re.compile(r"PID (\d{1,10}) - (?:process|core)|(?:PID:|Process) (\d{1,10}) \((.*?)\)")
_SIGNAL = re.compile(r"Signal: \d+ \((\w+)\)")


def _read(line: str, dump: Dump) -> bool:
    stack = dump.stack
    if (found := _FRAME.match(line)) and not _AS_GDB_PRINTS.search(line):
        address = int(found[2], 16)
        frame = _GRAMMAR.frame(line[found.end() :], address) or Frame(address=address)
        if stack and stack.frames and stack.last_number == int(found[1]) - 1:
            inner = stack.frames[-1]
            if inner.address == address and inner.function != frame.function:
                stack.frames[-1] = replace(inner, inlined=True)
        dump.add_frame("eu-stack", frame, int(found[1]))
    elif found := _HEADER.match(line):
        dump.begin_thread(Stack(tid=int(found[1]), signal=dump.signal))
        dump.signal = None
    elif found := _PROCESS.match(line):
        dump.begin_process(int(found[1] or found[2]), found[3])
        dump.section.lists_all = found[1] is not None
    elif found := _SIGNAL.match(line):
        dump.signal = "SIG" + found[1]
    elif stack and stack.frames and "eu-stack" in dump.section.tools:
        if not (found := _SOURCE.match(line)):
            return False
        stack.frames[-1] = replace(stack.frames[-1], file=found[1], line=int(found[2]))
    else:
        return False
    return True


FORMAT = Format(
    _read,
    marker=r"(?:TID|Stack trace of thread) \d+:|PID \d+ - [pc]|Process \d+ \(.{1,99}\) of user",
    hash_turn=1,
)
