"""One reader per tool. A module here that defines FORMAT is picked up with no other change."""

from msgspec.structs import replace

from triage.parse.dump import Dump

ADDRESS_CUE = {"0x": r"0x(?<![^\s\[]0x)[0-9a-f]{4,16}[\s:\]]"}


def number(digits: str | None) -> int | None:
    """A decimal or `0x` number that a reader's pattern matched."""
    if not digits:
        return None
    return int(digits, 16 if digits[:2] == "0x" else 10) & (1 << 64) - 1


def read_other_line(line: str, dump: Dump) -> None:
    """A line of no format is junk, unless it is the source line under a Python frame."""
    stack = dump.stack
    if stack and stack.frames and dump.echo_indent is not None and dump.indent > dump.echo_indent:
        stack.frames[-1] = replace(stack.frames[-1], source=line[:300])
    dump.echo_indent = None
    dump.after_text = not line.startswith(("...", "…", "[..."))
