"""`py-spy dump`, plain and with `--native`."""

import re

from msgspec.structs import replace

from triage.parse.clean.lookalikes import NOT_IN_SENTENCE, is_prose
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import FrameGrammar

_GRAMMAR = FrameGrammar("pyspy")

_PROCESS = re.compile(r"Process (\d{1,10}): (.*)")
_PARENT = re.compile(r"Parent Process (\d{1,10}): ")  # with --subprocesses
# `Thread 15660 (active+gil): "MainThread"`. Older versions show the pthread, and people edit it.
_HEADER = re.compile(
    r'Thread(?: (0x[0-9A-Fa-f]{1,16})| (\d{1,19})| [^\s"(:]{1,40})?'
    r'(?: \((idle|active)?\+?(gil)?\)|(?=:? "[^"]*":?$))(?::? "(.*)")?'
)
_NAME_ONLY = re.compile(r"(MainThread|Thread-\d+(?: \(.*\))?):$")
_PATH = r"(?:[^()]|\(\w{1,20}\)){1,500}"  # as in `Program Files (x86)`
_PYTHON_FILE = rf"(?:{_PATH}\.py[xi]?|<[^()]{{1,99}}>)"
_PYTHON_FRAME = re.compile(rf"[\w.<>]+ +\({_PYTHON_FILE}:\d+\)$")
# People drop the line, or the whole place. Outside a stack that could be prose.
_SHORT_FRAME = re.compile(rf"(?:\.\.\. )?[\w.<>]+ +\({_PYTHON_FILE}\)$|[A-Z]\w+\.[a-z_]\w*$")
_LIBRARY = r"[^()]+\.(?:so[.\d]*|dylib|(?i:dll|pyd|exe))"
_NATIVE_FRAME = re.compile(rf" \((?:[^\s()]+\.\w+:\d+|{_LIBRARY}|python[\d.]*t?|\?)\)$")
_A_PREFIX = 12  # columns: more than an indent slips by, less than a log's time and level take


def _read(line: str, dump: Dump) -> bool:
    if found := _HEADER.match(line):
        _begin_thread(found, dump)
    elif found := _PROCESS.match(line):
        dump.begin_process(int(found[1]), found[2])
    elif found := _PARENT.match(line):
        dump.section.parent = int(found[1])
    elif found := _NAME_ONLY.match(line):
        dump.begin_thread(Stack(name=found[1]))
    elif _PYTHON_FRAME.match(line):
        _read_python_frame(line, dump)
    elif _is_in_stack(dump) and _SHORT_FRAME.match(line):
        _add_frame(line.removeprefix("... "), dump, python=True)
    elif dump.stack and dump.stack.activity and _is_native_frame(line, dump):
        _add_frame(line, dump, python=False)
    else:
        return False
    return True


def _is_in_stack(dump: Dump) -> bool:
    stack = dump.stack
    return bool(stack and stack.tool == "py-spy" and not (dump.after_text or dump.after_gap))


def _read_python_frame(line: str, dump: Dump) -> None:
    stack, shift = dump.stack, _shift(dump)
    is_bare = stack and stack.frames and not stack.headed
    ended = dump.after_gap and (is_bare or not 0 <= shift < _A_PREFIX)
    if stack is None or ended or stack.last_number is not None:
        dump.begin_thread(Stack(headed=False))
    elif stack.headed and shift >= _A_PREFIX:  # `12:00:01 INFO backend: epoll (loop.py:54)`
        dump.unreadable.append(line[:200])
        return
    _add_frame(line, dump, python=True)


def _shift(dump: Dump) -> int:
    """How far this line is indented from the frame before. A log has a margin of its own."""
    stack = dump.stack
    is_open = stack and stack.frames and stack.tool == "py-spy"
    return dump.indent - dump.frame_indent if is_open else 0


def _is_native_frame(line: str, dump: Dump) -> bool:
    other_tool = line.startswith(("#", "(C)", "File ")) or line.split()[0].isdigit()
    is_message = _shift(dump) < 0 and is_prose(line.rpartition(" (")[0])
    return not (other_tool or is_message) and _NATIVE_FRAME.search(line[-600:]) is not None


def _begin_thread(found: re.Match[str], dump: Dump) -> None:
    pthread, tid, state, gil, name = found.groups()
    stack = Stack(
        tid=number(tid) or None, pthread=number(pthread), name=name, gil="holds" if gil else None
    )
    stack.tool = "py-spy"
    if "(" in found[0].partition(":")[0]:
        stack.activity = "asleep" if state == "idle" else "running"
    previous = dump.stack
    if name == "MainThread":
        is_same = (tid or pthread) and dump.section.main_thread == (tid, pthread)
        if dump.section.main_thread and not is_same:
            dump.begin_process()
        dump.section.main_thread = tid, pthread
    if previous and previous.activity and not previous.frames and name == previous.name:
        stack.frames = previous.frames  # people list several ranks' headers over one stack
    dump.begin_thread(stack)
    dump.section.tools["py-spy"] = None


def _add_frame(line: str, dump: Dump, python: bool) -> None:
    frame = _GRAMMAR.frame(line, python=python)
    if frame is None:
        dump.unreadable.append(line[:200])
        return
    if python and frame.module:
        frame = replace(frame, file=frame.module, module=None)
    dump.frame_indent = dump.indent
    address = re.match(r"0x[0-9a-f]{1,16}\b", line)
    dump.add_frame("py-spy", replace(frame, address=number(address[0])) if address else frame)


FORMAT = Format(
    _read,
    marker=r"Thread (?:\S{1,40} )?\((?:idle|active|gil)|(?:Parent )?Process \d+: "
    rf"|{NOT_IN_SENTENCE}(?<![.<])[\w.<][\w.<>]{{0,200}}+ +\({_PYTHON_FILE}:\d+\)\s*$"
    r'|Thread(?: [^\s"]{1,40}?)?:? "[^"]*":?$',
)
