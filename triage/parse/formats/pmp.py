"""The summary of pt-pmp: on each line a count of threads, and their stack."""

import re
from enum import Enum, auto

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name
from triage.parse.limits import check_copies

# `   12 __lll_lock_wait(libpthread.so.0),Log::write(log.cc:91),start_thread,clone`
_LINE = re.compile(r"([1-9]\d{0,8}) (\S.{0,32000})$")
# Without one of these, a first line could be any list of words.
_OF_CODE = re.compile(
    r"::|\?\?|\w\([\w.+-]+(?::\d+|\.so[.\d]*)\)|\d (?:__|pthread_)|,_*(?:start_thread|clone|main)\b"
)
# The older script cuts a name at its first space, which leaves its brackets open.
_CALL = re.compile(r"(?>(?:<(?:[^<>]|<[^<>]*>){0,200}>|\([^()]{0,200}\)|[^,])+)")
_SPACED = re.compile(r"<.*?>|\(.*?\)|operator \w+|<signal handler called>")
_PLACE = re.compile(r"\((?:([^()]+):(\d{1,9})|([^()]*\.[^()]+))\)$")


class State(Enum):
    SUMMARY = auto()  # after one such line


def _read(line: str, dump: Dump) -> bool:
    follows = dump.state is State.SUMMARY and not dump.after_text
    if not ((found := _LINE.match(line)) and (follows or ("," in line and _OF_CODE.search(line)))):
        return False
    calls = _CALL.findall(found[2])
    if any(" " in _SPACED.sub("", call[:1000]) for call in calls):
        return False
    dump.copies += (count := int(found[1]))
    check_copies(dump.copies)
    first = dump.begin_thread(Stack())
    # A place alone is the end of a name that was cut.
    for call in (each for each in calls if each != "..." and not _PLACE.match(each)):
        dump.add_frame("pt-pmp", _frame(call))
    first.repeated = tuple(first.frames)
    for _ in range(count - 1):
        dump.begin_thread(Stack(repeated=first.repeated))
    dump.stack, dump.state = None, State.SUMMARY
    return True


def _frame(call: str) -> Frame:
    if call.startswith("<signal"):
        return Frame(signal=True)
    if not (found := _PLACE.search(call)):
        return Frame(function_name(call))
    file, line, module = found.groups()
    return Frame(function_name(call[: found.start()]), file=file, line=number(line), module=module)


FORMAT = Format(
    _read,
    marker=r"(?<![^\s>|])[1-9]\d* (?=[^\s,]+,[^\s,]+,\S*(?:start_thread|clone|main)\S*$)",
)
