"""The summary of pt-pmp: on each line a count of threads, and their stack."""

import re

from triage.model import Frame
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.grammar import function_name
from triage.parse.limits import check_copies

# `   12 __lll_lock_wait(libpthread.so.0),Log::write(log.cc:91),start_thread,clone`
_SUMMARY = (
    r"([1-9]\d{0,8}) ((?=[^\s,]+,[^\s,]+)\S+(?: (?:new|delete|namespace\)|handler|called>)\S*)*)$"
)
_LINE = re.compile(_SUMMARY)
# Without one of these, it could be any list of words.
_OF_CODE = re.compile(r"::|\?\?|\w\([\w.+-]+(?::\d+|\.so[.\d]*)\)|,_*(?:start_thread|clone|main)\b")
_PLACE = re.compile(r"(?<=.)\((?:([^()]+):(\d{1,9})|([^()]*\.[^()]+))\)$")


def _read(line: str, dump: Dump) -> bool:
    if not ((found := _LINE.match(line)) and _OF_CODE.search(line)):
        return False
    dump.copies += (count := int(found[1]))
    check_copies(dump.copies)
    first = dump.begin_thread(Stack())
    for call in filter(None, found[2].split(",")):
        dump.add_frame("pt-pmp", _frame(call))
    first.repeated = tuple(first.frames)
    for _ in range(count - 1):
        dump.begin_thread(Stack(repeated=first.repeated))
    dump.stack = None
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
