"""macOS's spindump, which also writes its hang reports. Its `Process:` line is `sample`'s."""

import re

from triage.model.snapshot import Frame
from triage.parse.call_tree import add_node, begin_tree
from triage.parse.dump import Dump, Format, Stack
from triage.parse.formats import number
from triage.parse.frames.grammar import function_name

# `Thread 0x2c3388   DispatchQueue 1   Thread name "io"   10 samples (1-10)   priority 42`
_THREAD = r"Thread (0x[0-9a-f]{1,16})\s+(?=.*(?:priority|samples?|DispatchQueue)\b)"
_HEADER = re.compile(_THREAD + r'(?:.*Thread name "([^"]*)")?')
# `10 Queue::pop() + 134 (queue.cpp:31 in app + 4096) [0x103698f46] 1-10`; `*10` is the kernel's
_CALL = (
    r"(\*)?(\d{1,9}) +(\?\?\?|\S.{0,4000}? \+ \d+)"
    r"(?: \((?:(\S+?):(\d{1,9})[,:\d]* in )?([^()]+?)(?: \+ \d+)?\))? \[(0x[0-9a-f]{1,16})\]"
)
_NODE = re.compile(_CALL)


def _read(line: str, dump: Dump) -> bool:
    if found := _HEADER.match(line):
        begin_tree(dump, Stack(tid=number(found[1]), name=found[2]))
    elif line.startswith("Heaviest stack for "):
        begin_tree(dump, Stack(headed=False, incidental=True))  # its thread has it again
    elif "  (in " not in line and (found := _NODE.match(line)):
        in_kernel, samples, symbol, file, line_number, module, address = found.groups()
        function = function_name(symbol.rpartition(" + ")[0] or symbol)
        frame = Frame(function, number(address), None, file, number(line_number), module)
        # The heaviest stack is printed flat.
        is_flat = dump.stack is not None and dump.stack.incidental
        indent = len(dump.branch) if is_flat else dump.indent + found.start(2)
        add_node(dump, None if in_kernel else frame, indent, int(samples))
    else:
        return False
    return True


FORMAT = Format(_read, marker=_THREAD, start=_CALL)
