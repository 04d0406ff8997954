"""WinDbg's `k` and its variants, and the owners that `!cs` and `!locks` print."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame, PrintedOwner
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name
from triage.parse.frames.windows import undecorated

_WORD = r"[0-9a-f]{8}(?:`?[0-9a-f]{8})?"  # Markdown may take the backtick
_NO_WORD = r"-{8}(?:`?-{8})?"
# `.  0  Id: b10.dac Suspend: 1 Teb: 7efdd000 Unfrozen "main"`
_HEADER = re.compile(r'([.#])? *(\d{1,6}) +Id: ([0-9a-f]{1,8})\.([0-9a-f]{1,8}) [^"]*(?:"(.*)")?')
# `03 0018fe58 77b4d14c 00000001 00403370 00000000 ` or `03 (Inline Function) --------`-------- `
_COLUMNS = re.compile(
    rf"(?:(?P<number>[0-9a-f]{{2,3}}) +)?(?:(?P<inlined>\(Inline(?: Function)?\) +)|(?={_WORD} ))"
    rf"(?P<words>(?:(?:{_WORD}|{_NO_WORD}|:) +)+)"
)
# `app!Deck::stop+0x14 (FPO: [0,1,0]) [c:\src\deck.cpp @ 58]`, `app+0xa9d6d` or `0x7ffb1c33`
_SITE = re.compile(
    r"(?:0x[0-9a-f`]+|(?P<module>[\w.<>-]+)(?:!(?P<symbol>.{1,4000}?))?)(?P<offset>\+0x[0-9a-f]+)?"
    r"(?: \((?:FPO: [^()]*|CONV: \w+|Trap[^()]*)\))*(?: \[(?P<file>.+) @ (?P<line>\d{1,9})\])?$"
)
_BARE = re.compile(r"(?:(?P<number>[0-9a-f]{2}) )?(?=\w+(?:![\w:~`<]|\+0x[0-9a-f]+$))")
_PROMPT = re.compile(r"\d+:\d{3}(?::x86)?> ?(.*)")
_BETWEEN_FRAMES = (
    "# Child",
    "Child-SP",
    "ChildEBP",
    "# Ret",
    "RetAddr",
    "WARNING: ",
    "*** ",
    "...",
)
_SECTION = re.compile(
    rf"Critical section += 0x(?P<at>{_WORD})(?: \((?:\w+!)?(?P<name>[^+()]*))?"
    rf"|CritSec (?:\w+!)?(?P<named>[^+]*)\+\w+ at (?P<address>{_WORD})"
)
_OWNER = re.compile(r"OwningThread +(?:= 0x)?([0-9a-f]{1,16})$")
_FAULT = re.compile(r"\(\w+\.\w+\): ([A-Za-z ]+) - code c0000\w{3} \(!!! second chance")
_TAKES_LOCK = ("RtlEnterCriticalSection", "RtlAcquireSRWLockExclusive", "RtlAcquireSRWLockShared")
_WORDS_OF_KB = 5  # on 32 bits: the frame, the return address and three arguments


def _read(line: str, dump: Dump) -> bool:
    if found := _HEADER.match(line):
        _begin_thread(found, dump)
    elif (found := _COLUMNS.match(line)) and (frame := _frame(line[found.end() :])):
        _add(_with_columns(frame, found), found["number"], dump)
    elif (found := _BARE.match(line)) and (frame := _bare_frame(line[found.end() :], dump)):
        _add(frame, found["number"], dump)
    elif found := _PROMPT.match(line):
        dump.prompt(found[1])
        dump.section.lists_all |= found[1].replace(" ", "").startswith("~*k")
    elif found := _SECTION.match(line):
        address = int((found["at"] or found["address"]).replace("`", ""), 16)
        dump.critical_section = PrintedOwner(0, address, found["name"] or found["named"] or None)
    elif (found := _OWNER.match(line)) and dump.critical_section:
        if tid := int(found[1], 16):
            dump.section.owners.append(replace(dump.critical_section, tid=tid))
        dump.critical_section = None
    elif found := _FAULT.match(line):
        dump.signal = "EXCEPTION_" + found[1].upper().replace(" ", "_")
    else:
        is_open = dump.stack is not None and dump.stack.tool == "WinDbg"
        return is_open and line.startswith(_BETWEEN_FRAMES)
    return True


def _begin_thread(found: re.Match[str], dump: Dump) -> None:
    mark, count, pid, tid, name = found.groups()
    if dump.section.pid not in (None, int(pid, 16)):
        dump.begin_process()
    stack = dump.begin_thread(Stack(int(count), int(tid, 16), name=name or None, tool="WinDbg"))
    dump.section.pid = int(pid, 16)
    if mark and dump.signal:
        stack.signal, dump.signal = dump.signal, None


def _frame(text: str) -> Frame | None:
    if (site := _SITE.match(text)) is None:
        return None
    if site["module"] and not (site["symbol"] or site["offset"]):
        return None
    return Frame(
        function_name(undecorated(site["symbol"])) if site["symbol"] else None,
        file=site["file"],
        line=number(site["line"]),
        module=site["module"],
        offset=None if site["symbol"] else number((site["offset"] or "+")[1:]),
    )


def _bare_frame(text: str, dump: Dump) -> Frame | None:
    """Prose has exclamation marks too, so a first frame takes an offset or a system's module."""
    is_open = dump.stack is not None and dump.stack.tool == "WinDbg" and not dump.after_text
    is_first = "!" in text and ("+0x" in text or text.lower().startswith("ntdll!"))
    return _frame(text) if is_open or is_first else None


def _with_columns(frame: Frame, found: re.Match[str]) -> Frame:
    """Only a 32-bit stack has its arguments, of which a lock's function has one."""
    words = found["words"].split()
    has_lock = len(words) == _WORDS_OF_KB and len(words[0]) == 8 and frame.function in _TAKES_LOCK
    arguments = f"lock=0x{words[2]}" if has_lock else None
    return replace(frame, inlined=bool(found["inlined"]), arguments=arguments)


def _add(frame: Frame, count: str | None, dump: Dump) -> None:
    if count:
        dump.add_frame("WinDbg", frame, int(count, 16))
    elif dump.stack and dump.stack.headed:
        dump.add_frame("WinDbg", frame)
    else:
        dump.add_unnumbered("WinDbg", frame)
    if dump.signal and dump.stack and not dump.stack.headed:
        dump.stack.signal, dump.signal = dump.signal, None


FORMAT = Format(
    _read,
    marker=rf"(?:[.#] +)?\d+ +Id: [0-9a-f]+\.[0-9a-f]+ |\d+:\d{{3}}(?::x86)?> "
    rf"|(?:[0-9a-f]{{2}} )?(?:\(Inline(?: Function)?\) +{_NO_WORD}|{_WORD} +(?::|{_WORD})) "
    r"|Critical section += 0x|CritSec \S+ at |OwningThread ",
    start=r"(?:[0-9a-f]{2} )?\w+![\w:~`<]|(?:# )?Child(?:-SP|EBP) ",
    hash_turn=-1,
)
