"""gdb's `bt`, `bt full`, `thread apply all bt` and `info threads`; pstack and gstack wrap gdb."""

import re

from msgspec.structs import replace

from triage.model import Frame, PrintedOwner
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.grammar import FrameGrammar
from triage.parse.guards import read_local

_GRAMMAR = FrameGrammar("gdb")
_SIGNAL_FRAME = Frame(signal=True)

# `#3  0x00007f25 in f (x=1) at a.c:2`, or without the address. eu-stack has no `in`.
_FRAME = re.compile(
    r"# ?(\d{1,9})(?:\s+(?:0x([0-9a-f]{1,16})\s+(?:\[PAC\]\s+)?in\b\s*|(?!\s|0x))|$)"
)
# The same after Markdown took the `#`. With no number either, it may be gdb's stop banner.
_BARE_FRAME = re.compile(
    r"(?:(\d{1,9})\s+)?0x([0-9a-f]{1,16}) in\b\s*"
    r"|(\d{1,9})\s+(?=<signal handler|[\w:~<(].{0,2000}\) at \S+:\d+$)"
)
# `Thread 0x7f25 (LWP 8541) "python"`, `LWP 8541` or `process 8541`
_TARGET = (
    r"(?:Thread (0x[0-9a-f]{1,16}|\d{1,20})(?: \(LWP (\d{1,10})\)|[.\w]*(?: of process \d+)?)"
    r'|(?:LWP|process) (\d{1,10})(?: of process \d+)?)(?: "([^"]*)")?'
)
_HEADER = re.compile(rf"Thread (?:\d+\.)?(\d{{1,9}}) \({_TARGET}")
_PLAIN_HEADER = re.compile(
    r'(\d{1,9}) \(Thread 0x([0-9a-f]{1,16}) \(LWP (\d{1,10})\)(?: "([ !#-~]+)")?\):'
)
_ROW = re.compile(
    rf"(\* +)?(?:\d+\.)?(\d{{1,9}})\s+{_TARGET}(?: \([^)]*\))?\s+(?:0x(\w{{1,16}}) in )?"
)
_SELECTED = re.compile(
    rf"\[(?:Switching to|Current thread is)(?: thread)? (?:(\d{{1,9}}) \()?{_TARGET}"
)
_ANNOUNCED = re.compile(r"\[(New )?(?:Thread \w+ \()?LWP (\d{1,10})\)?(?: exited)?\]")
_SIGNAL = re.compile(
    r'(?:Thread (\d{1,9})(?: "[^"]*")?|Program) (?:received|terminated with) signal (\w+)'
)
_ATTACHED = re.compile(r"Attaching to (?:program: .*, )?process (\d{1,10})")
_DETACHED = re.compile(r"(?:\[Inferior \d+ \(|Detaching from program: .*, )process (\d{1,10})")
_PROMPT = re.compile(r"\((?:cuda-)?gdb\)\s*(.*)")
_ALL_THREADS = re.compile(r"(?:t|thr|thread) a\w* a\w* |i\w* th\w*$")
_OWNER = re.compile(r"\b__owner = ([1-9]\d{0,9})\b")
_BARE_NUMBER = re.compile(r"\$\d+ = ([1-9]\d{0,9})$")
_OLD_SIGNAL_NUMBERS = {"4": "SIGILL", "6": "SIGABRT", "8": "SIGFPE", "11": "SIGSEGV"}


def _read(line: str, dump: Dump) -> bool:
    if line[0] == "#":
        found = _FRAME.match(line)
        if found:
            _read_frame(line, found.end(), int(found[1]), found[2], dump)
        return found is not None
    if found := _HEADER.match(line):
        dump.begin_thread(_stack(*found.groups()))
        dump.section.numbered_down = True
    elif found := _ROW.match(line):
        _read_row(line, found, dump)
    elif found := _BARE_FRAME.match(line):
        _read_bare_frame(line, found, dump)
    elif found := _PROMPT.match(line):
        dump.prompt(found[1])
        dump.section.lists_all |= _ALL_THREADS.match(found[1]) is not None
    elif found := _SELECTED.match(line):
        dump.selected = dump.begin_thread(_stack(*found.groups()))
        dump.selected.signal = dump.selected.signal or dump.signal
        dump.signal = dump.stack = None
    elif found := _ANNOUNCED.match(line):
        (dump.section.announced.add if found[1] else dump.section.announced.discard)(int(found[2]))
    elif found := _SIGNAL.match(line):
        dump.signal = _OLD_SIGNAL_NUMBERS.get(found[2], found[2])
        dump.signalled, dump.stack = number(found[1]) or 1, None
    elif found := _ATTACHED.match(line):
        dump.begin_process(int(found[1]))
    elif found := _DETACHED.match(line):
        dump.section.pid = int(found[1])
        dump.begin_process()
    elif dump.command.startswith("p") and (owner := _printed_owner(line, dump)):
        dump.section.owners.append(owner)
    else:
        stack = dump.stack
        return bool(stack and stack.frames and read_local(line, len(stack.frames) - 1, stack.locks))
    return True


def _printed_owner(line: str, dump: Dump) -> PrintedOwner | None:
    """From a whole mutex, or from its `__owner` printed alone."""
    command = dump.command[:300]
    found = _BARE_NUMBER.match(line) if command.endswith("__owner") else _OWNER.search(line)
    if found is None:
        return None
    address = re.search(r"0x[0-9a-f]{4,16}\b", command)
    mutex = re.sub(r"\)?(?:\.|->)__data\b.*", "", command).split()[-1].lstrip("*&")
    selected = dump.selected.tid if dump.selected else None
    return PrintedOwner(int(found[1]), number(address and address[0]), mutex, selected)


def _stack(*fields: str | None) -> Stack:
    count, pthread, lwp, plain_lwp, name = fields
    return Stack(number(count), number(lwp or plain_lwp), number(pthread), name or None)


def _read_frame(line: str, start: int, count: int, address: str | None, dump: Dump) -> None:
    text = line[start:]
    frame: Frame | None
    if address:
        frame = _GRAMMAR.frame(text, int(address, 16)) or Frame(address=int(address, 16))
    elif not text:  # Markdown takes `<signal handler called>` for a tag
        follows = dump.stack is not None and dump.stack.last_number == count - 1
        frame = _SIGNAL_FRAME if follows else None
    elif "signal handler called" in text[:30]:
        frame = _SIGNAL_FRAME
    else:
        frame = _GRAMMAR.frame(text) if "(" in text else None
        if frame and count:  # gdb leaves out the address where the frame above was inlined
            _mark_inlined(dump, count)
    if frame is None:
        dump.unreadable.append(line[:200])
        return
    dump.add_frame("gdb", frame, count)
    if dump.signal and dump.stack and not dump.stack.headed:
        dump.stack.signal, dump.signal = dump.signal, None


def _mark_inlined(dump: Dump, count: int) -> None:
    stack = dump.stack
    if stack and stack.frames and stack.last_number == count - 1 and not stack.frames[-1].signal:
        stack.frames[-1] = replace(stack.frames[-1], inlined=True)


def _read_bare_frame(line: str, found: re.Match[str], dump: Dump) -> None:
    count = number(found[1] or found[3])
    if count is not None:
        _read_frame(line, found.end(), count, found[2], dump)
    elif frame := _GRAMMAR.frame(line[found.end() :], int(found[2], 16)):
        if dump.stack is None or dump.stack.last_number is not None:
            dump.begin_thread(Stack(headed=False, incidental=True))
        dump.add_frame("gdb", frame)


def _read_row(line: str, found: re.Match[str], dump: Dump) -> None:
    stack = dump.begin_thread(_stack(*found.groups()[1:6]))
    address = found[7] and re.fullmatch("[0-9a-f]+", found[7])
    if frame := _GRAMMAR.frame(line[found.end() :], int(address[0], 16) if address else None):
        dump.add_frame("gdb", frame, 0)
    dump.section.lists_all = True
    dump.stack = None
    if found[1]:
        dump.selected = stack


def read_plain_header(block: str, end: int, dump: Dump) -> Stack | None:
    """The usual header, less its first word, for the shortcut that large dumps take."""
    found = _PLAIN_HEADER.fullmatch(block, 0, end)
    if found is None:
        return None
    count, pthread, tid, name = found.groups()
    return dump.begin_thread(Stack(int(count), int(tid), int(pthread, 16), name))


FORMAT = Format(
    _read,
    marker=r"# ?\d+\s+(?:0x[0-9a-f]{4}|<signal|[\w:~<(]\S{0,300} \((?:\w+=|\)))"
    r"|Thread [\d.]+ \((?:Thread|LWP|process) |(?:\* +)?\d+ +(?:Thread \w+ \()?LWP \d"
    r"|\(gdb\) |\[(?:New LWP|New Thread|Inferior|Switching to|Current thread is) "
    r'|(?:Thread \d+ "[^"]*"|Program) (?:received|terminated with) signal|Attaching to pro',
    start=r"# ?\d+(?:\s|$)|(?:\d+\s+)?0x[0-9a-f]{8,} in |\d+ +(?:<signal|[\w:]+ \(\w*[=)])"
    r"|\(gdb\)|(?:\* +)?\d+ +(?:Thread 0x|process \d)",
)
