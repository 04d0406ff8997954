"""The reports of AddressSanitizer, ThreadSanitizer and their kin."""

import re
from enum import Enum, auto

from triage.model.snapshot import Acquisition, Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name

_START = re.compile(r"#(\d{1,9}) +(?:(0x[0-9a-f]{1,16})(?: +in)? +)?")
# `(/usr/lib/libc.so.6+0x891f4) (BuildId: 82ce)`
_MODULE = re.compile(
    r"\((?:([^()]+?)(?::\w+)?\+0x[0-9a-f]+|<unknown module>)\)(?: \(BuildId: \w+\))?$"
)
_SOURCE = re.compile(
    r" (?:<null>(?::\d+)?|(/[^()<>:]*?|\S*[./][^\s()]*?)(?::(\d{1,9})(?::\d+)?)?)$"
)
_REPORT = r"(?:==(\d{1,10})== ?)?(ERROR|WARNING): (\w+Sanitizer): ?"
_HEADER = re.compile(_REPORT + r"((?:attempting )?[\w-]+)")
# `freed by thread T1 here:`, `Mutex M1 acquired here while holding mutex M0 in main thread:`
_CAPTION = re.compile(r"(?=.*\b(?:[Tt]hread|allocated|created|acquired)\b)(.{1,200}):$")
_ACQUIRED = re.compile(
    r"Mutex (M\d+) (?:previously )?acquired(?: here while holding mutex (M\d+))?"
)
_SIGNALS = {"SEGV": "SIGSEGV", "BUS": "SIGBUS", "FPE": "SIGFPE", "ILL": "SIGILL", "ABRT": "SIGABRT"}


class State(Enum):
    REPORT = auto()  # from `==41==ERROR: AddressSanitizer: ...` to `SUMMARY: ...`


def _read(line: str, dump: Dump) -> bool:
    in_report = dump.state is State.REPORT
    if line[0] == "#":
        may_name_module = line[-1] == ")" and "+0x" in line
        return (in_report or may_name_module) and _read_frame(line, in_report, dump)
    if found := _HEADER.match(line):
        pid, level, tool, fault = found.groups()
        is_fatal = level == "ERROR" and tool != "LeakSanitizer"
        signal = _SIGNALS.get(fault, f"{fault} ({tool})") if is_fatal else None
        dump.begin_thread(Stack(signal=signal))
        dump.section.pid, dump.state = dump.section.pid or number(pid), State.REPORT
    elif in_report and line.startswith("SUMMARY: "):
        dump.state = dump.stack = None
    elif in_report and line.endswith(" in frame"):  # the function that a variable belongs to
        dump.begin_thread(Stack(incidental=True))
    elif in_report and (found := _CAPTION.match(line)):
        stack = dump.stack if dump.stack and not dump.stack.frames else dump.begin_thread(Stack())
        # It may be from earlier, so it keeps its caption. Who made a thread has no part in a fault.
        stack.name, stack.incidental = found[1], "created" in line
        if taken := _ACQUIRED.match(line):
            stack.acquisition = Acquisition(taken[1], taken[2])
    else:
        return False
    return True


def _read_frame(line: str, in_report: bool, dump: Dump) -> bool:
    start, module = _START.match(line), _MODULE.search(line, max(0, len(line) - 600))
    if not (start and (module or (in_report and line[len(start[1]) + 2 :][:1].strip()))):
        return False
    text = line[start.end() : module.start() if module else None].rstrip()
    source = _SOURCE.search(text, max(0, len(text) - 600))
    symbol = re.sub(r"\+0x[0-9a-f]+$", "", text[: source.start()] if source else text)
    frame = Frame(
        function_name(symbol) if symbol not in ("", "<null>") else None,
        number(start[2]),
        file=source and source[1],
        line=number(source[2]) if source else None,
        module=module and module[1],
    )
    dump.add_frame("sanitizer", frame, int(start[1]))
    return True


FORMAT = Format(
    _read,
    marker=rf"{_REPORT}|SUMMARY: \w+Sanitizer|#\d+ (?=.*\+0x[0-9a-f]+\))",
    hash_turn=0,
)
