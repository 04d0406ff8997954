"""gdb's `bt`, `bt full`, `thread apply all bt` and `info threads`; pstack and gstack wrap gdb."""

import re
from collections.abc import Callable
from enum import Enum, auto

from msgspec.structs import replace

from triage.model.snapshot import Frame, PrintedOwner
from triage.parse.clean.lookalikes import is_like_code
from triage.parse.dump import Dump, Format, Stack, UsualFrame
from triage.parse.formats import number
from triage.parse.frames.grammar import FrameGrammar
from triage.parse.frames.guards import read_local

_GRAMMAR = FrameGrammar("gdb")
_SIGNAL_FRAME = Frame(signal=True)

# `#3  0x00007f25 in f (x=1) at a.c:2`, also without the address or the `in`
_ADDRESS = r"0x(?P<address>[0-9a-f]{1,16})\s+(?:\[PAC\]\s+)?"
_FRAME = re.compile(rf"# ?(?P<number>\d{{1,9}})(?:\s++(?:{_ADDRESS})?(?:in\b\s*)?|$)")
# The same after Markdown took the `#`
_FRAME_WITHOUT_HASH = re.compile(
    rf"(?P<number>\d{{1,9}})\s+(?:{_ADDRESS}in\b\s*|in (?=\S.{{0,2000}}? \((?:\w+=|\)))"
    r"|(?=<signal handler|[\w:~<(].{0,2000}\) at \S+:\d+$))"
)
_UNNUMBERED = re.compile(r"(?P<address>0x[0-9a-f]{1,16}) in\b\s*")
_UNNUMBERED_INLINED = re.compile(r"(?P<address>)(?=[\w:~]\S{0,999} \(.{0,2000}\) at \S+:\d+$)")
_ARGUMENTS_OR_PLACE = re.compile(
    r"\((?:[\w$#@.]+=|\)|\.\.\.\))| at \S+:\d+$| (?:at|from) \S+\.\w+$|\S \S+\.\w+:[\d:]+$"
)
# `started (pid=44)`, `started at 10:22`: where gdb knows the arguments, it also names the file.
_MESSAGE = re.compile(r"(?!main )[a-z]+ (?:\(\w+=[^()]*\)|(?:at|from) [\d.:]+)")
_NAME_ALONE = re.compile(r"[\w:~.@?]+(?:[<(].*[>)](?: const)?)?")
_LIBRARY = re.compile(r"\.so[.\d]*$")
_ANY_LINE = re.compile("")
# `Thread 0x7f25 (LWP 8541) "python"`, `LWP 8541` or `process 8541`
_TARGET = (
    r"(?:Thread (0x[0-9a-f]{1,16}|\d{1,20}(?:\.(?:0x[0-9a-f]{1,8}|\d{1,10}))?)"
    r"(?: \(LWP (\d{1,10})\)|[.\w]*(?: of process \d+)?)"
    r'|(?:LWP|process) (\d{1,10})(?: of process \d+)?)(?: "([^"]*)")?'
)
_HEADER = re.compile(rf"Thread (?:\d+\.)?(\d{{1,9}}) \({_TARGET}")
_PADDED_FRAME = re.compile(r"#(\d+) +0x(?:[0-9a-f]{8}){1,2} in ")  # sanitizers pad to 12 digits
# No path from Windows, no pager's prompt, no second frame, and no library behind `at`.
_USUAL_FRAME = re.compile(
    r"#(\d{1,9}) +0x([0-9a-f]{16}) in (?!.*--Type )([^\\#]+(?::\d+|\)| from [^\\\s]+))$"
)
_PLAIN_HEADER = re.compile(
    r"\n(Thread ([0-9]{1,9}+) \(Thread (0x[0-9a-f]{1,16}+|[1-9][0-9]{0,18}+) "
    r'\(LWP ([0-9]{1,10}+)\)(?: "([ !#-~]++)"|)\):)(?=\n#0)'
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
_SELECTS_FRAME = re.compile(r"(?:f|fr|fra|fram|frame|up|do|dow|down)(?: (?!a)|$)")
_OWNER = re.compile(r"\b__owner = ([1-9]\d{0,9})\b")
_BARE_NUMBER = re.compile(r"\$\d+ = ([1-9]\d{0,9})$")
_OLD_SIGNAL_NUMBERS = {"4": "SIGILL", "6": "SIGABRT", "8": "SIGFPE", "11": "SIGSEGV"}


class State(Enum):
    """What gdb is printing. A paste may begin or be cut anywhere, so most lines fit every state."""

    SESSION = auto()  # `Attaching to process 8541`
    STACK = auto()  # `#3  0x00007f25 in f (x=1) at a.c:2`, and beneath it `guard = {...}`
    ECHO = auto()  # after `(gdb) frame 3`, that frame once more
    VALUE = auto()  # after `(gdb) p mutex`: `$1 = {__data = {__lock = 2, __owner = 8542, ...`


Found = re.Match[str]
Block = tuple[str, ...]  # a header; its number, pthread, tid and name; the lines that follow it


def _read(line: str, dump: Dump) -> bool:
    if found := _FRAME.match(line):  # nearly every line of a large dump
        dump.state = _frame(found, dump)
        return True
    for pattern, read in (*_IN_ANY_STATE, *_ONLY_IN.get(dump.state, ())):
        if (found := pattern.match(line)) and (state := read(found, dump)):
            dump.state = state
            return True
    return False


def _frame(found: Found, dump: Dump) -> State:
    count, address, text = int(found["number"]), found["address"], found.string[found.end() :]
    follows = dump.stack is not None and dump.stack.last_number == count - 1
    if address:
        at = int(address, 16)
        frame = _GRAMMAR.frame(text, at, number=count) or Frame(address=at)
    elif "signal handler called" in text[:30] or (follows and not text):
        frame = _SIGNAL_FRAME  # Markdown takes it for a tag, which leaves the number alone
    elif _is_call(text, follows and not (dump.after_gap or dump.after_text)) and (
        named := _GRAMMAR.frame(text)
    ):
        frame = named
        if follows and not found.string[: found.end()].rstrip().endswith("in"):
            _mark_inlined(dump)
    else:
        dump.unreadable.append(found.string[:200])
        # If it was a frame of another stack, the next one's number would not show that.
        if dump.stack and dump.stack.frames and count in (0, dump.stack.last_number):
            dump.stack = None
        return State.STACK
    if dump.state is State.ECHO:
        dump.begin_thread(Stack(headed=False, incidental=True))
    dump.add_frame("gdb", _with_library(frame), count)
    if dump.state is State.ECHO:
        dump.stack = None
    elif dump.signal and dump.stack and not dump.stack.headed:
        dump.stack.signal, dump.signal = dump.signal, None
    return State.STACK


def _is_call(text: str, follows: bool) -> bool:
    """With no address, `#2 ...` could as well be an item of a list in prose."""
    if _ARGUMENTS_OR_PLACE.search(text, 0, 1 << 15):
        return follows or not _MESSAGE.fullmatch(text)
    is_name = _NAME_ALONE.fullmatch(text) is not None
    return (follows and (is_name or "(" in text)) or (is_name and is_like_code(text))


def _mark_inlined(dump: Dump) -> None:
    """gdb leaves out the address where the frame above was inlined."""
    frames = dump.stack.frames if dump.stack else []
    if frames and not frames[-1].signal:
        frames[-1] = replace(frames[-1], inlined=True)


def _with_library(frame: Frame) -> Frame:
    """With a frame filter loaded, gdb says `at` for `from`."""
    is_library = frame.line is None and frame.file and _LIBRARY.search(frame.file)
    return replace(frame, file=None, module=frame.file) if is_library else frame


def _unnumbered_frame(found: Found, dump: Dump) -> State | None:
    address = number(found["address"])
    if address is None and (dump.stack is None or dump.stack.last_number is not None):
        return None
    frame = _GRAMMAR.frame(found.string[found.end() :], address) or Frame(address=address)
    stack = dump.add_unnumbered("gdb", _with_library(frame), text_parts=False)
    # One alone is the banner that gdb prints when the program stops.
    stack.incidental = not stack.headed and len(stack.frames) == 1
    return State.STACK


def _header(found: Found, dump: Dump) -> State:
    dump.begin_thread(_stack(*found.groups()))
    dump.section.numbered_down = True
    return State.STACK


def _row(found: Found, dump: Dump) -> State:
    """Reads a row of `info threads`."""
    stack = dump.begin_thread(_stack(*found.groups()[1:6]))
    address = found[7] and re.fullmatch("[0-9a-f]+", found[7])
    text = found.string[found.end() :]
    if frame := _GRAMMAR.frame(text, int(address[0], 16) if address else None):
        dump.add_frame("gdb", _with_library(frame), 0)
    dump.section.lists_all = True
    dump.stack = None
    if found[1]:
        dump.selected = stack
    return State.SESSION


def _prompt(found: Found, dump: Dump) -> State:
    dump.prompt(command := found[1])
    dump.section.lists_all |= _ALL_THREADS.match(command) is not None
    if _SELECTS_FRAME.match(command):
        return State.ECHO
    return State.VALUE if command.startswith("p") else State.SESSION


def _selected(found: Found, dump: Dump) -> State:
    dump.selected = dump.begin_thread(_stack(*found.groups()))
    dump.selected.signal = dump.selected.signal or dump.signal
    dump.signal = dump.stack = None
    return State.SESSION


def _announced(found: Found, dump: Dump) -> State:
    (dump.section.announced.add if found[1] else dump.section.announced.discard)(int(found[2]))
    return State.SESSION


def _signal(found: Found, dump: Dump) -> State:
    dump.signal = _OLD_SIGNAL_NUMBERS.get(found[2], found[2])
    dump.signalled, dump.stack = number(found[1]) or 1, None
    return State.SESSION


def _attached(found: Found, dump: Dump) -> State:
    dump.begin_process(int(found[1]))
    return State.SESSION


def _detached(found: Found, dump: Dump) -> State:
    dump.section.pid = int(found[1])
    dump.begin_process()
    return State.SESSION


def _local(found: Found, dump: Dump) -> State | None:
    line, stack = found.string, dump.stack
    is_guard = stack and stack.frames and read_local(line, len(stack.frames) - 1, stack.locks)
    return State.STACK if is_guard else None


def _value(found: Found, dump: Dump) -> State | None:
    if owner := _printed_owner(found.string, dump):
        dump.section.owners.append(owner)
    return State.VALUE if owner else None


def _printed_owner(line: str, dump: Dump) -> PrintedOwner | None:
    """Reads the owner from a whole mutex, or from its `__owner` printed alone."""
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
    if pthread and "." in pthread:  # on Windows, and under gdbserver, it is PID.TID
        lwp, pthread = pthread.partition(".")[2], None
    return Stack(number(count), number(lwp or plain_lwp), number(pthread), name or None)


Transition = tuple[re.Pattern[str], Callable[[Found, Dump], State | None]]
_IN_ANY_STATE: list[Transition] = [
    (_HEADER, _header),
    (_ROW, _row),
    (_FRAME_WITHOUT_HASH, _frame),
    (_UNNUMBERED, _unnumbered_frame),
    (_PROMPT, _prompt),
    (_SELECTED, _selected),
    (_ANNOUNCED, _announced),
    (_SIGNAL, _signal),
    (_ATTACHED, _attached),
    (_DETACHED, _detached),
]
_ONLY_IN: dict[Enum | None, list[Transition]] = {
    State.STACK: [(_UNNUMBERED_INLINED, _unnumbered_frame), (_ANY_LINE, _local)],
    State.VALUE: [(_ANY_LINE, _value)],
}


def is_next_frame(line: str, dump: Dump) -> bool:
    """Whether the line goes on with an open stack of gdb's, so that no other tool has a claim."""
    stack = dump.stack
    if stack is None or not (found := _PADDED_FRAME.match(line)):
        return False
    follows_header = stack.tool is None and stack.number is not None and dump.state is State.STACK
    return follows_header if found[1] == "0" else stack.tool == "gdb"


def plain_blocks(text: str) -> tuple[str, list[Block]]:
    """Splits a large dump into what precedes the usual headers, and each thread's block."""
    parts = iter(_PLAIN_HEADER.split(text))
    return next(parts), list(zip(*[parts] * (_PLAIN_HEADER.groups + 1), strict=True))


FORMAT = Format(
    _read,
    marker=r"# ?\d+\s+(?:0x[0-9a-f]{4}|<signal"
    r"|(?:in )?[\w:~<(]\S{0,300} (?:\((?:\w+=|\))|at \S+:\d))"
    r"|Thread [\d.]+ \((?:Thread|LWP|process) |(?:\* +)?\d+ +(?:Thread \w+ \()?LWP \d"
    r"|\(gdb\) |\[(?:New LWP|New Thread|Inferior|Switching to|Current thread is) "
    r'|(?:Thread \d+ "[^"]*"|Program) (?:received|terminated with) signal|Attaching to pro',
    start=r"# ?\d+(?:\s|$)|(?:\d+\s+)?0x[0-9a-f]{8,} in |\d+ +(?:<signal|(?:in )?[\w:.]+ \(\w*[=)])"
    r"|\(gdb\)|(?:\* +)?\d+ +(?:Thread (?:0x|\d+\.)|process \d)",
    hash_turn=2,
    usual_frame=UsualFrame("gdb", _USUAL_FRAME, _GRAMMAR.frame),
)
