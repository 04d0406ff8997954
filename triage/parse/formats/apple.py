"""macOS crash reports and `sample`."""

import re

from msgspec.structs import replace

from triage.parse.call_tree import State, add_node, begin_tree
from triage.parse.clean.lookalikes import is_prose
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import FrameGrammar

_GRAMMAR = FrameGrammar("apple")

# `3   libfoo.dylib   0x00000001 Queue::pop() + 12`, or without the module and address
_FRAME = re.compile(
    r"(\d{1,4})\s+(?:([^\s#]\S*(?: \S+){0,3})\s+0x([0-9a-f]{1,16}) (?!in )|(?=[^#(]\S* \+ \d+$))"
)
# `4   MyApp   Table::size() const + 28`, where people have dropped the address alone
_WITH_IMAGE = re.compile(r"(\d{1,4})\s+((?:\S+ ){0,3}?\S+(?=\s\s|\t)|\S+)\s+(?=[^\s+\d#])")
_OFFSET = re.compile(r" \+ \d|\(\S+:\d+\)")
_HEADER = re.compile(r"Thread (\d{1,9})(?:( Crashed):|:|( name:)| Queue ?:)")
# `+   2570 start  (in dyld) + 13  [0x7fff5c5d]`: a tree of sample counts, outermost first
_NODE = re.compile(r"[+!:| ]*+(\d{1,9}) (?=.{1,4000}?\s\(in |\?\?\?\s\s|\S+  \[0x)")
_ROOT = re.compile(r"(\d{1,9}) Thread_(\d{1,19})(?:: (.*))?")
_TREE_END = re.compile(r"Total number in stack|Sort by top of stack|Binary Images:")
_PROCESS = re.compile(
    r"Process:\s+(.*) \[(\d{1,10})\]|Analysis of sampling (.*) \(pid (\d{1,10})\)"
)
_EXCEPTION = re.compile(r"Exception Type:\s+(\w+)(?: \((SIG\w+)\))?")


def _read(line: str, dump: Dump) -> bool:
    if found := _ROOT.match(line):
        begin_tree(dump, Stack(tid=int(found[2]), name=found[3]), int(found[1]))
    elif found := _NODE.match(line):
        frame = _GRAMMAR.frame(line[found.end() :])
        add_node(dump, frame, dump.indent + found.start(1), int(found[1]))
    elif (found := _FRAME.match(line)) and (_OFFSET.search(line) or _is_next(found[1], dump)):
        frame = _GRAMMAR.frame(line[found.end() :], number(found[3] and "0x" + found[3]))
        if frame is None:
            dump.unreadable.append(line[:200])
        else:
            dump.add_frame("macos", replace(frame, module=found[2]), int(found[1]))
    elif (found := _WITH_IMAGE.match(line)) and _is_frame_without_address(found, dump):
        if frame := _GRAMMAR.frame(line[found.end() :]):
            dump.add_frame("macos", replace(frame, module=found[2]), int(found[1]))
    elif found := _HEADER.match(line):
        signal = (dump.signal or "EXC_CRASH") if found[2] else None
        dump.begin_thread(Stack(int(found[1]), signal=signal))
    elif found := _PROCESS.match(line):
        dump.begin_process(int(found[2] or found[4]), found[1] or found[3])
        dump.state = None
    elif line == "Call graph:":
        dump.state = None
    elif found := _EXCEPTION.match(line):
        dump.signal = found[2] or found[1]
    elif _TREE_END.match(line):
        dump.state = State.REST
    else:
        return False
    return True


def _is_frame_without_address(found: re.Match[str], dump: Dump) -> bool:
    """A numbered list looks the same, so it takes an image's name, or an offset and its turn."""
    has_offset = _OFFSET.search(found.string, found.end()) is not None
    if found[2].endswith(".dylib") or (has_offset and int(found[1]) == 0):
        return True
    is_like_prose = is_prose(found.string[found.end() :]) and "[" not in found.string
    return _is_next(found[1], dump) and (has_offset or not is_like_prose)


def _is_next(count: str, dump: Dump) -> bool:
    """With no offset, it could also be a log's `4 at 0x7fff5c5d thread T0`."""
    stack = dump.stack
    if stack is None or not stack.frames:
        return stack is not None and stack.number is not None and int(count) == 0
    return stack.tool == "macos" and stack.last_number == int(count) - 1


FORMAT = Format(
    _read,
    marker=r"\d+ Thread_\d|Thread \d+(?: Crashed:|:$|:: | name:| Queue ?:)"
    r"|\d+ +[^\s#]\S* +\t? *0x[0-9a-f]{8,} (?!in )(?=.* \+ \d)|\d+\s+[\w+.-]+\.dylib\s+\w",
    start=r"[+!:| ]*+\d+ \S.{0,999}?  \(in |\d+\s+\S.{0,999} \+ \d+\s*$"
    r"|\d+ +[^\s#]\S*(?: \S+){0,3}\s+0x[0-9a-f]+ ",
)
