"""Spells a frame from Windows as the other systems do, so that one catalogue serves all."""

import re

from msgspec.structs import replace

from triage.model.snapshot import Frame

_MODULE = re.compile(r"([\w.+-]+)!(?!=)")  # gdb prints `ntdll!ZwWaitForSingleObject`
_DECORATED = re.compile(r"[_@](\w+)@\d+")  # a 32-bit name ends in the size of its arguments
_QUOTED = re.compile(r"`([^`']*)'")  # as in `anonymous namespace'


def with_slashes(frame: Frame) -> Frame:
    file, module = (path and path.replace("\\", "/") for path in (frame.file, frame.module))
    function = frame.function
    if function and (found := _MODULE.match(function)):
        function, module = function[found.end() :], module or found[1]
    return replace(frame, function=function, file=file, module=module)


def undecorated(symbol: str) -> str:
    """Returns it in the syntax of a demangled name."""
    if found := _DECORATED.match(symbol):
        return found[1]
    return _QUOTED.sub(_bracketed, symbol)


def _bracketed(quoted: re.Match[str]) -> str:
    words = quoted[1]
    return f"({words})" if words == "anonymous namespace" else f"{{{words}}}"
