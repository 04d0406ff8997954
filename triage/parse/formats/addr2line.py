"""Addresses that `addr2line -Cafpi` has named, as in the backtraces of Seastar programs."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Format
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name

# `{build/server} 0x4c6cb10: Queue::pop() at queue.cc:13`, ` (inlined by) serve() at main.cc:7`
_START = r"(?:\{([^{}\s]+)\} )?(0x[0-9a-f]{4,16}): |\(inlined by\) "
_END = r"(?: at (\S+):(?:(\d{1,9})|\?)(?: \(discriminator \d+\))?| \?\?:0)$"
_FRAME = re.compile(rf"(?:{_START})(.{{1,32000}}?){_END}")


def _read(line: str, dump: Dump) -> bool:
    if not (found := _FRAME.match(line)):
        return False
    module, address, symbol, file, line_number = found.groups()
    frame = Frame(function_name(symbol), number(address), module=module)
    frame = replace(frame, file=None if file == "??" else file, line=number(line_number) or None)
    stack = dump.stack
    if not address and stack and stack.tool == "addr2line":
        inner = stack.frames[-1] = replace(stack.frames[-1], inlined=True)
        frame = replace(frame, address=inner.address, module=inner.module)
    dump.add_unnumbered("addr2line", frame)
    return True


FORMAT = Format(_read, marker=rf"(?:{_START})(?=.*{_END})")
