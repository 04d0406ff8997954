"""One reader per tool. A module here that defines FORMAT is picked up with no other change."""

import importlib
import pkgutil
import re

from msgspec.structs import replace

from triage.parse.dump import Dump, Format

_NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
_CODE = re.compile(r"(?:with|if|while) [\w.]+(?:\(.*\))?:$|(?:[\w., ]+ = |return )?[\w.]+\(.*\)$")
# Loading a reader takes longer than reading a small dump, so these need one of their signs in it.
_SIGNS = {
    "android": ("pc ", "pc\t", "#00 "),
    "asyncio_tasks": ("<Task ",),
    "foreign": ("goroutine ", "java", "nid=", "Full thread dump"),
    "gdb_mi": ("^done", '~"'),
    "glog": ("@ ", "@\t"),
    "kernel": ("/0x",),
    "lldb": ("frame #", "thread #"),
    "old_py_bt": ("Frame 0x", " file '", "py-bt"),
    "pyspy": (".py", ">:", "(idle", "(active", "(gil"),
    "pytest_failure": ("Failed: Timeout",),
    "python_traceback": ("File ", "file ", "most recent call"),
    "sanitizer": ("Sanitizer", "+0x"),
    "spindump": ("[0x",),
    "visual_studio": ("!",),
    "windbg": ("!", " Id: "),
}


def formats_for(text: str | None) -> list[Format]:
    """The formats that the text may hold, or all of them if there is no text."""
    names = _NAMES
    if text is not None:
        names = [name for name in names if any(sign in text for sign in _SIGNS.get(name, [""]))]
    return [importlib.import_module(f"{__name__}.{name}").FORMAT for name in names]


def number(digits: str | None) -> int | None:
    """A decimal or `0x` number that a reader's pattern matched."""
    if not digits:
        return None
    return int(digits, 16 if digits[:2] == "0x" else 10) & (1 << 64) - 1


def read_other_line(line: str, dump: Dump) -> None:
    """A line of no format is junk, unless it is the source line under a Python frame."""
    stack = dump.stack
    if stack and stack.frames and dump.echo_indent is not None:
        # A paste may have lost the indent.
        is_code = dump.indent == dump.echo_indent and not dump.after_gap and _CODE.match(line)
        if is_code or dump.indent > dump.echo_indent:
            stack.frames[-1] = replace(stack.frames[-1], source=line[:300])
            dump.echo_indent = None
            return
    dump.echo_indent = None
    dump.after_text = not line.startswith(("...", "…", "[..."))
