"""Stacks of `File "...", line N` frames: pystack, py-bt, faulthandler and timeouts."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import FrameGrammar, function_name
from triage.parse.threads.interrupted import is_timeout_handler

_GRAMMAR = FrameGrammar("traceback")

_FRAME = re.compile(r'(?:\((C|Python)\) )?(?=File\s+"[^"]*"(?:,|$))')
_PYSTACK = re.compile(r"Traceback for thread (\d{1,19}) (?:\((.*)\) )?\[([^\]]*)\]")
_FAULTHANDLER = re.compile(
    r"(?:(Current thread|Thread)(?: (0x[0-9a-f]{1,16})| .{1,60}?)??(?: \[(.*)\])?|Stack)"
    r" \(most recent call first\)"
)
_WORKER_TIMEOUT = re.compile(r"WORKER TIMEOUT \(pid: ?(\d{1,10})\)")
# Other codes, such as those of COM and of C++ exceptions, are printed though the program goes on.
_WINDOWS_FATAL = re.compile(r"Windows fatal exception: (?:code (0xc0\w{6})|(?!code)([a-z ]+))")
_NO_FRAMES = ("<no Python frame>", "<tstate is freed>", "<freed thread state>")
_C_STACK = "Current thread's C stack trace"
# From 3.14: `Binary file "/lib/libc.so.6", at read+0x4d [0x7f25]`
_C_FRAME = re.compile(
    r"""Binary file (?:"([^"]*)"|'<unknown>')(?:, at (\S*)[+-]0x\w+)? \[(0x[0-9a-f]{1,16})\]"""
)
_PYTEST_TIMEOUT = re.compile(r"~* ?Stack of (.*?)(?: \((\d{1,20})\))? ~+$")
_TRACEBACK = re.compile(r"(?:Traceback|Stack) \(most recent call (first|last)\)")
_FATAL = re.compile(r"Fatal Python error: (Segmentation|Aborted|Bus error|Illegal|Floating|)")
_EXCEPTION = re.compile(r"(?![\w.]*Timeout)[\w.]*(?:Error|Exception|Exit)(?::|$)")
_SIGNALS = {
    "Segmentation": "SIGSEGV",
    "Bus error": "SIGBUS",
    "Illegal": "SIGILL",
    "Floating": "SIGFPE",
}


def _read(line: str, dump: Dump) -> bool:
    stack = dump.stack
    if found := _FRAME.match(line):
        _read_frame(line[found.end() :], found[1], dump)
        return True
    if found := _PYSTACK.match(line):
        stack = dump.begin_thread(Stack(tid=int(found[1]), name=found[2], outermost_first=True))
        stack.gil = "holds" if "Has the" in found[3] else "waits" if "Waiting" in found[3] else None
        dump.section.tools["pystack"] = None
    elif found := _FAULTHANDLER.match(line):
        stack = dump.begin_thread(Stack(pthread=number(found[2]) or None, name=found[3]))
        if found[1] != "Thread":
            stack.signal, dump.signal, dump.current = dump.signal, None, stack
    elif line.startswith(_C_STACK):
        dump.begin_thread(Stack(headed=False, selected=dump.current))
    elif found := _C_FRAME.match(line):
        function = function_name(found[2]) if found[2] else None
        dump.add_unnumbered("faulthandler", Frame(function, number(found[3]), module=found[1]))
    elif stack and line.startswith(_NO_FRAMES):
        stack.is_frameless = True
    elif found := _PYTEST_TIMEOUT.match(line):
        dump.begin_thread(Stack(pthread=number(found[2]), name=found[1], outermost_first=True))
    elif found := _TRACEBACK.match(line):
        if found[1] == "last":
            dump.begin_thread(Stack(headed=False, outermost_first=True, incidental=True))
        elif stack is None or stack.frames:  # py-bt, of the thread that gdb showed last
            shown = stack if stack and stack.headed else dump.selected
            dump.begin_thread(Stack(headed=False, selected=shown))
    elif found := _FATAL.match(line):
        dump.signal = _SIGNALS.get(found[1], "SIGABRT")
    elif found := _WINDOWS_FATAL.match(line):
        dump.signal = "EXCEPTION_" + (found[1] or found[2].strip().upper().replace(" ", "_"))
    elif found := _WORKER_TIMEOUT.match(line):
        dump.begin_process(int(found[1]))
    elif stack and stack.incidental and stack.outermost_first and _EXCEPTION.match(line):
        if not any(map(is_timeout_handler, stack.frames)):
            stack.frames.clear()  # an ordinary exception, not a thread's stack
        dump.stack = None
    else:
        return False
    dump.echo_indent = None
    return True


def _read_frame(text: str, language: str | None, dump: Dump) -> None:
    frame = _GRAMMAR.frame(text, python=language != "C")
    if frame is None:
        dump.unreadable.append(text[:200])
        return
    if frame.file in ("???", frame.module):
        frame = replace(frame, file=None)
    stack = dump.stack
    is_parted = stack and not stack.headed and stack.frames and dump.after_gap and dump.after_text
    if stack is None or is_parted or stack.tool not in (None, "python", "pystack"):
        faulthandler = re.search(r"line \d+ in ", text) is not None
        bare = not faulthandler and not language
        dump.begin_thread(Stack(headed=False, outermost_first=not faulthandler, incidental=bare))
    dump.add_frame("pystack" if language else "python", frame)
    dump.echo_indent = dump.indent if frame.python else None


FORMAT = Format(
    _read,
    marker=r'(?:\((?:C|Python)\) )?File "|Traceback (?:for thread \d|\(most recent call)'
    r"|(?:Current thread|Thread) (?:\S{1,60} ){0,3}(?:\[.{0,99}\] )?\(most|Fatal Python error: "
    r"|Windows fatal exception: |WORKER TIMEOUT \(pid"
    rf"|(?<!~)~+ Stack of |{_C_STACK}|Binary file \S.*\[0x|<no Python frame>",
)
