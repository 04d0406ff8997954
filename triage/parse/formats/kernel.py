"""Linux's reports of hung tasks, and `/proc/PID/stack`."""

import re

from triage.model.snapshot import Frame, PrintedOwner
from triage.parse.dump import Dump, Format, Stack
from triage.parse.frames.symbols import tidied

KERNEL = "vmlinux"  # the module that its own functions are given
_SYMBOL = r"[\w.]+\+0x[0-9a-f]+/0x[0-9a-f]+"
_ADDRESS = r"\[<[0-9a-f]{1,16}>\] "
# `[<0>] pipe_write+0x3b1/0x650 [module]`. One that begins with `?` is left over from an older call.
_FRAME = re.compile(rf"(?:{_ADDRESS})?(\? )?([\w.]+)\+0x[0-9a-f]+/0x[0-9a-f]+(?: \[(\w+)[^\]]*\])?")
# 32-bit Arm: `[<c06a>] (schedule) from [<c06b>] (io_schedule+0x18/0x40)`
_ARM_FRAME = re.compile(
    rf"(?:{_ADDRESS}\()?()([\w.]+)(?: \[(\w+)\])?(?:\) from {_ADDRESS}\(| from ){_SYMBOL}"
)
_HUNG = re.compile(
    r"INFO: task (.{1,64}):(\d{1,10}) blocked (?:in I/O wait )?for more than (\d{1,9})"
)
# What SysRq prints too: `task:cp  state:D stack:0 pid:40211`, or `cp  D  0 40211 40188 0x00004002`
_TASK = re.compile(
    r"task:(.{1,64}?) +state:[A-Z] .*?\bpid: *(\d{1,10})"
    r"|(\S{1,16}) +[DS] +(?:[0-9a-f]{8,16} +)?\d+ +(\d{1,10}) +\d+ 0x[0-9a-f]{8}$"
)
_OWNER = re.compile(
    r"INFO: task .{1,64}:(\d{1,10}) (?:<\w+> )?(?:is )?blocked on an? [\w-]+ likely owned by task "
    r".{1,64}:(\d{1,10})"
)
_PROC = r"/proc/(\d{1,10})(?:/task/(\d{1,10}))?/stack"
_COMMAND = re.compile(rf".{{0,200}}?{_PROC}\b")
# lockdep's list after the stacks, whose lines end as frames do: `#0: ffff8e4b (&dev->mutex){+.+.}`
_HELD_LOCK = re.compile(r"#\d+: +(?:[0-9a-f]+ )?\(\S+\)\{")
_END = ("</TASK>", "RIP: ", "---[ end trace")


def _read(line: str, dump: Dump) -> bool:
    stack = dump.stack
    is_open = stack is not None and stack.tool == "kernel"
    if found := _ARM_FRAME.match(line) or _FRAME.match(line):
        _add_frame(found, dump)
    elif found := _HUNG.match(line):
        _begin_task(dump, found[2], found[1]).blocked_for = int(found[3])
    elif found := _TASK.match(line):
        tid = found[2] or found[4]
        if not (is_open and stack and stack.tid == int(tid) and not stack.frames):
            _begin_task(dump, tid, found[1] or found[3])
    elif found := _OWNER.match(line):
        dump.section.owners.append(PrintedOwner(int(found[2]), selected=int(found[1])))
    elif _HELD_LOCK.match(line):
        dump.stack = None
    elif "/stack" in line and (found := _COMMAND.match(line)):
        if dump.section.pid != int(found[1]):
            dump.begin_process(int(found[1]))
        _begin_task(dump, found[2] or found[1], None)
    elif is_open and stack and stack.frames and line.startswith((*_END, "Call Trace:")):
        dump.stack = None
    else:
        return False
    return True


def _begin_task(dump: Dump, tid: str, name: str | None) -> Stack:
    return dump.begin_thread(Stack(tid=int(tid), name=name, tool="kernel"))


def _add_frame(found: re.Match[str], dump: Dump) -> None:
    is_stale, symbol, module = found.groups()
    if is_stale:
        return
    frame = Frame(tidied(symbol), module=f"{module}.ko" if module else KERNEL)
    if dump.stack and dump.stack.headed and dump.stack.tool == "kernel":
        dump.add_frame("kernel", frame)
    else:
        dump.add_unnumbered("kernel", frame)
    if dump.stack:  # the kernel only prints the stack of a task that is off its processor
        dump.stack.activity = "asleep"


FORMAT = Format(
    _read,
    marker=rf"INFO: task \S|task:\S.{{0,64}} state:[A-Z] |{_ADDRESS}[(?\w]"
    rf"|(?:\? )?(?<![.:(]){_SYMBOL}(?![0-9a-f]*(?: \[\w+\])?\))"
    rf"|Call Trace:|</?TASK>|{_HELD_LOCK.pattern}",
    hash_turn=-2,
)
