"""pytest's report of a failure, which is the test's stack if pytest-timeout's signal caused it."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.frames.windows import with_slashes

_TITLE = re.compile(r"_{2,} \S.* _{2,}$")  # `_____ test_shut _____`
# A short entry is `locker.py:10: in shut` and its source. A long one ends `locker.py:10: `.
_PLACE = r"(?:[A-Za-z]:)?[^\s:]{1,500}\.py|<[\w .]{1,60}>"
_LOCATION = re.compile(rf"({_PLACE}):(\d{{1,9}}):(?: in (\S+)| \w+)?$")
_DEFINITION = re.compile(r"(?:> +)?(?:async )?def (\w+)\(")
_TIMEOUT = re.compile(r"E +Failed: Timeout [(>]")
_END = re.compile(r"-{3,} Captured |={3,} ")
_NO_ENTRY = Frame(python=True)


def _read(line: str, dump: Dump) -> bool:
    if _TITLE.match(line):
        dump.failure, dump.entry = _new_failure(), _NO_ENTRY
    elif found := _LOCATION.match(line):
        _add_entry(found, dump)
    elif _TIMEOUT.match(line):
        _keep_failure(dump)
    elif _END.match(line) and dump.failure:
        dump.failure = None
    else:
        return _read_source(line, dump)
    return True


def _new_failure() -> Stack:
    return Stack(name="MainThread", outermost_first=True, is_overdue=True, tool="pytest")


def _add_entry(found: re.Match[str], dump: Dump) -> None:
    file, line, function = found.groups()
    failure = dump.failure = dump.failure or _new_failure()
    entry = Frame(function, python=True) if function else dump.entry
    if entry.function or entry.source:
        failure.frames.append(with_slashes(replace(entry, file=file, line=int(line))))
    dump.entry, dump.frame_indent = _NO_ENTRY, dump.indent if function else -1


def _keep_failure(dump: Dump) -> None:
    """Each test that timed out had the process to itself."""
    failure = dump.failure = dump.failure or _new_failure()
    if failure in dump.section.stacks:
        return
    if any(stack.is_overdue for stack in dump.section.stacks):
        dump.begin_process()
    dump.begin_thread(failure)
    dump.section.tools["pytest"] = None
    dump.stack = None


def _read_source(line: str, dump: Dump) -> bool:
    failure, entry = dump.failure, dump.entry
    if failure and failure.frames and 0 <= dump.frame_indent < dump.indent and not dump.after_gap:
        failure.frames[-1] = replace(failure.frames[-1], source=line[:300])
        dump.frame_indent = -1
        return True
    if line.startswith(">   "):
        entry = replace(entry, source=line[1:].strip()[:300])
    if found := _DEFINITION.match(line):
        entry = replace(entry, function=entry.function or found[1])
    dump.entry = entry
    return False  # another format's frame may have the same line as its source


FORMAT = Format(
    _read,
    marker=rf"(?<!_)_{{3,}} \S.* _{{3,}}$|E +Failed: Timeout"
    rf"|(?<![\w./\\:-])(?:{_PLACE}):\d+: in \S+$",
)
