"""Android's tombstones, ANR traces and debuggerd, also as logcat and Crashlytics show them."""

import re

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name

# `#01 pc 00051068  /system/lib64/libc.so (offset 0x1000) (Queue::pop()+144) (BuildId: 5812)`
# ndk-stack leaves out the `pc`.
_FRAME = re.compile(
    r"#(\d{1,9})\s+(?:pc\s+(?:0x)?|0x(?=\w{8,16} /\S+(?: \(|$)))([0-9a-f]{1,16})\s*(\[[^\]]*\]|\S*)"
    r"(?: \((?:deleted|offset \w+)\))*\s*"
)
_PLACE = re.compile(r" \[(\S+):(\d{1,9})\]$")
_BUILD_ID = re.compile(r"\(BuildId: ?\w*\)?$")
_OFFSET = re.compile(r" ?\+ ?(?:0x[0-9a-f]+|\d+)$")
# `at android.os.Looper.loop(Looper.java:288)`
_JAVA_FRAME = re.compile(r"at ([\w$/@-]+(?:\.[\w$<>/@-]+)+) ?\(([^():]*)(?::(\d{1,9}))?\)")
# `"main" prio=5 tid=1 Native`, `"binder" sysTid=41`, `main (native):tid=1 systid=3683`
_HEADER = re.compile(
    r'"(?P<quoted>[^"]{0,200})" (?:(?:daemon )?(?:prio=\d+ )?(?:tid=\d+ |\(not)'
    r"|sysTid=(?P<tid>\d{1,10}))"
    r"|(?P<name>.{1,200}) \([\w ]+\): ?tid=\d+ systid=(?P<systid>\d{1,10})"
)
_TID = re.compile(r"\| sysTid=(\d{1,10})")
_TOMBSTONE = re.compile(r"pid: (\d{1,10}),(?: ppid: \d+,)? tid: (\d{1,10}), name: (.*?)\s+>>> ")
_PROCESS = re.compile(r"----- pid (\d{1,10}) at ")
_SIGNAL = re.compile(r"signal \d+ \((SIG\w+)\), code")


def _read(line: str, dump: Dump) -> bool:
    stack = dump.stack
    if found := _FRAME.match(line):
        symbol = _BUILD_ID.sub("", line[found.end() :]).strip()
        symbol = _OFFSET.sub("", symbol[1:].removesuffix(")")) if symbol[:1] == "(" else ""
        module = found[3].rpartition("!")[2] or None
        place = _PLACE.search(symbol)
        function = function_name(symbol[: place.start() if place else None]) if symbol else None
        file, line_number = (place[1], int(place[2])) if place else (None, None)
        frame = Frame(function, int(found[2], 16), None, file, line_number, module)
        dump.add_frame("android", frame, int(found[1]))
    elif line[0] == "#":
        return False
    elif stack and stack.tool == "android" and (found := _JAVA_FRAME.match(line)):
        file = found[2] if "." in found[2] else None
        dump.add_frame("android", Frame(found[1], file=file, line=number(found[3])))
    elif found := _HEADER.match(line):
        tid = number(found["tid"] or found["systid"])
        dump.begin_thread(Stack(tid=tid, name=found["quoted"] or found["name"]))
    elif stack and (found := _TID.match(line)):
        stack.tid = int(found[1])
    elif found := _TOMBSTONE.match(line):
        if dump.section.pid != int(found[1]):
            dump.begin_process(int(found[1]))
        dump.begin_thread(Stack(tid=int(found[2]), name=found[3]))
    elif found := _PROCESS.match(line):
        dump.begin_process(int(found[1]))
    elif found := _SIGNAL.match(line):
        is_open = stack is not None and not stack.frames
        (stack if stack and is_open else dump.begin_thread(Stack())).signal = found[1]
    else:
        return False
    return True


FORMAT = Format(
    _read,
    marker=r"#\d+\s+pc\s+(?:0x)?[0-9a-f]{3}|pid: \d+, (?:ppid|tid): \d|signal \d+ \(SIG\w+\), code"
    r'|----- pid \d+ at |"[^"]{0,200}" (?:daemon )?(?:(?:prio=\d+ )?tid=\d+ |sysTid=)|\| sysTid=\d',
    start=r"at [\w$/@-]+\.[\w$.<>/@-]+ ?\(|.{1,200} \([\w ]+\): ?tid=\d+ systid=",
    hash_turn=0,
)
