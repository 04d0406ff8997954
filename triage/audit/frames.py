"""Recorded stacks -> frames, with names, lines and source."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from triage.audit.records import Module, NativeCall, PythonCall
from triage.capture.elf.debug_info import DebugInfo
from triage.capture.elf.symbol_table import symbols_of
from triage.capture.linux.target_files import Rights, path_within
from triage.capture.stacks.extension_frames import at_cython_line
from triage.catalogue import Catalogue
from triage.model.snapshot import Frame
from triage.names import AUDIT_SHIM
from triage.parse.frames.symbols import function_in, tidied
from triage.sourcefile import source_line, source_lines

_DEBUG_INFO_SECONDS = 20.0


class FrameReader:
    """The records name the files, so each is opened with the rights of their process."""

    def __init__(self, rights: Rights, catalogue: Catalogue) -> None:
        self._rights, self.catalogue = rights, catalogue
        self._deadline = time.monotonic() + _DEBUG_INFO_SECONDS
        self._debug_info = cache(lambda module: DebugInfo(module, self._deadline))
        self._frames_at = cache(self._find_frames)
        self.may_read = cache(self._may_read)

    def path(self, file: str) -> Path:
        return path_within(f"/proc/{os.getpid()}", self._rights, file)

    def native(self, calls: Sequence[NativeCall]) -> list[Frame]:
        frames = [frame for call in calls for frame in self._frames_at(call)]
        # The first is the wrapper that was called. Others are only our way into the program.
        ours = [index for index, f in enumerate(frames) if (f.module or "").endswith(AUDIT_SHIM)]
        kept = (f for i, f in enumerate(frames) if i not in ours or _wraps_libc(f))
        return [replace(f, module="libc.so.6") if _wraps_libc(f) else f for f in kept]

    def python(self, calls: Sequence[PythonCall]) -> list[Frame]:
        return [
            Frame(function, file=file, line=line, python=True, source=self._source(file, line))
            for file, function, line in calls
        ]

    def variable_at(self, modules: Sequence[Module], address: int) -> str | None:
        module = max((each for each in modules if each.bias <= address), default=None)
        if module is None or not self.may_read(module.path):
            return None
        if (symbol := symbols_of(module.path).at(address - module.bias, code=False)) is None:
            return None
        return f"{tidied(symbol[0])}+{symbol[1]}" if symbol[1] else tidied(symbol[0])

    def _may_read(self, file: str) -> bool:
        with suppress(OSError, ValueError), self.path(file).open("rb"):
            return True
        return False

    def _source(self, file: str, line: int) -> str | None:
        return source_line(self.path(file), line)

    def _find_frames(self, call: NativeCall) -> list[Frame]:
        module, address = call.module, call.offset - 1  # a return address is past its call
        symbol = symbols_of(module).at(address, code=True) if self.may_read(module) else None
        named = Frame(function_in(symbol[0]) if symbol else None, call.offset, module=module)
        if symbol is None:
            return [replace(named, offset=call.offset)]
        # The time is kept for the program's own files.
        meaning = self.catalogue.meaning
        is_runtimes = meaning(Frame(module=module)).runtime or "interpreter" in meaning(named).roles
        if is_runtimes or not (frames := self._debug_info(module).frames(address)):
            return [named]
        frames[-1] = replace(frames[-1], function=named.function)
        return [self._with_source(replace(f, address=call.offset, module=module)) for f in frames]

    def _with_source(self, frame: Frame) -> Frame:
        meaning = self.catalogue.meaning(frame)
        if not (frame.file and frame.line) or meaning.runtime:
            return frame
        if "standard-source" in meaning.roles:
            return replace(frame, file=None, line=None)  # the line of what was inlined into it
        if "cython" in meaning.roles:
            frame = at_cython_line(frame, source_lines(self.path(frame.file))) or frame
        return (
            frame
            if frame.source
            else replace(frame, source=self._source(frame.file or "", frame.line or 0))
        )


def _wraps_libc(frame: Frame) -> bool:
    name = frame.function or ""
    return (frame.module or "").endswith(AUDIT_SHIM) and name.startswith(
        ("pthread_", "dl", "__cxa_", "std::")
    )
