"""What a text with no stack in it seems to be, and how to get one there."""

import re

_GDB = "gdb -p PID -batch -ex 'thread apply all bt full' | triage"
CAPTURE_HINT = f"Capture one with: {_GDB}"
_ON_WINDOWS = 'py-spy dump --native --pid PID, or for a native program: cdb -pv -p PID -c "~*k; q"'
_OF_PYTHON = "While it hangs, run: triage attach PID, or py-spy dump --pid PID | triage"

# The first that fits counts. Each has a sign, what the text is, and advice.
_KINDS = [
    (r"\AMDMP", "a Windows minidump", 'Print its stacks with: cdb -z FILE -c "~*k; q"'),
    (r"\A(?:.?PNG|.{0,6}JFIF|GIF8|%PDF)", "a picture or a PDF", "Paste the stacks as text"),
    (r"\APK\x03\x04", "a zip archive", "Unpack it, and name the folder"),
    (
        r"blocked for more than \d+ seconds|State:\s+D \(disk sleep\)"
        r"|^.{0,80}\b\d+ .{0,80} D[+<Nsl]* .{0,40}\d:\d\d",
        "of a task in state D, to which no debugger can attach",
        "Use: sudo cat /proc/PID/stack | triage, or sudo dmesg | triage",
    ),
    (
        r"WORKER TIMEOUT",
        "gunicorn's log, without the worker's traceback",
        "Include the lines after WORKER TIMEOUT or, while it hangs, run: triage attach PID",
    ),
    (
        r"^(?:\[pid +\d+\] |\d+ +)?(?:[\d:.]+ )?"
        r"(?:futex|epoll_p?wait|p?poll|wait4|restart_syscall)\(",
        "strace's output, which has no stacks",
        "Run: triage attach PID",
    ),
    (
        r"\b[A-Za-z]:\\\w|\.(?:dll|exe|pyd)\b|^PS \w:|Microsoft Windows",
        "from Windows",
        f"There, capture with: {_ON_WINDOWS}",
    ),
    (
        r"Traceback \(most recent call last\)",
        "an ordinary Python exception, and not where a program stood still",
        _OF_PYTHON,
    ),
    (
        r"^\s+at [\w.$<>`]+(?: \(|\()",
        "a stack of Java, .NET or Node.js, which triage does not read",
        "Use jstack, dotnet-stack or Node's --report-on-signal",
    ),
    (r"\.dylib\b|/Users/\w|macOS|Darwin", "from macOS", "There, run: sample PID 1 | triage"),
]


def advice_on(text: str) -> str:
    """`It seems to be from Windows. There, capture with: ...`"""
    for sign, kind, advice in _KINDS:
        if re.search(sign, text, re.MULTILINE):
            return f"It seems to be {kind}. {advice}"
    return CAPTURE_HINT
