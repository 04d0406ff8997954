import re

from triage.capture.stacks.debuggers import MOST_FRAMES, Request, Stacks
from triage.model.snapshot import Frame
from triage.parse.frames.grammar import function_name

_FORMAT = (
    r"@\t${thread.id%tid}\t${frame.pc}\t{${function.name}}"
    r"\t{${line.file.fullpath}}\t{${line.number}}\n"
)
_FRAME = re.compile(r"(?m)@\t(\d+)\t0x([0-9a-f]+)\t(.*)\t(.*)\t(\d*)$")


def unwind(request: Request) -> Stacks:
    folder = ["-O", f'settings set target.debug-file-search-paths "{request.debug_folder}"']
    output = request.run(
        *folder * bool(request.debug_folder),
        "--no-lldbinit", "--no-use-colors", "--batch",
        "-O", "settings set target.load-script-from-symbol-file false",
        "-O", "settings set target.preload-symbols false",
        "-O", f'settings set frame-format "{_FORMAT}"',
        "--core", request.core, "--file", request.executable,
        "-o", f"thread backtrace --count {MOST_FRAMES} all",
    )  # fmt: skip
    stacks: Stacks = {}
    for tid, address, name, file, line in _FRAME.findall(output.partition("(lldb) thread back")[2]):
        function = function_name(name.rpartition(" [inlined] ")[2])
        frame = Frame(function, int(address, 16), file=file or None, line=int(line or 0) or None)
        stacks.setdefault(int(tid), []).append(frame)
    return stacks
