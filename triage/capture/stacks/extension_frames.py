"""Gives the frames of a Python extension the names and the lines that its author wrote."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import takewhile

from msgspec.structs import replace

from triage.capture.elf.image import Image
from triage.capture.elf.symbol_table import section_data
from triage.capture.python.objects.callables import native_callables
from triage.capture.python.vm.frames import PyFrame
from triage.catalogue import Catalogue
from triage.model.snapshot import BindingTool, Frame
from triage.names import is_anonymous
from triage.sourcefile import shown

# Cython copies each statement into a comment, after its place, and marks its line.
_PYX_PLACE = re.compile(r'\s*/\* "(.+\.p(?:yx|xi|xd|y))":(\d+)$')
_PYX_MARK = "# <<<<<<<<<<<<<<"
_FURTHEST_COMMENT = 400  # lines
# A text that each tool puts in every module, and that stripping leaves.
_TOOLS: dict[BindingTool, bytes] = {
    "cython": b"cython_runtime",
    "nanobind": b"nanobind.nb_func",
    "pybind11": b"__pybind11_internals",
    "pyo3": b"pyo3_runtime",
}


def with_binding_names(
    frames: Sequence[Frame], python: Sequence[PyFrame], image: Image, catalogue: Catalogue
) -> tuple[Frame, ...]:
    """A binding is often a lambda, a template or stripped. The caller's callable has its name."""
    named = list(frames)
    places = (index for index, frame in enumerate(frames) if frame.python)
    for place, caller in zip(places, python, strict=False):
        called = takewhile(lambda index: not frames[index].python, range(place - 1, -1, -1))
        meanings = ((i, catalogue.meaning(frames[i])) for i in called if not frames[i].guessed)
        entries = [i for i, meaning in meanings if "glue" in meaning.roles or not meaning.runtime]
        if not (entries and _lacks_name(frames[entries[0]], catalogue)):
            continue
        module = image.module_at(frames[entries[0]].address or 0)
        names = {c.name for c in native_callables(caller) if image.module_at(c.address) is module}
        if len(names) == 1 and module:
            # Of the frames that the binding tool made, the innermost has the author's line.
            made = takewhile(lambda index: _is_generated(frames[index], catalogue), entries)
            entry = [entries[0], *made][-1]
            named[entry] = replace(
                frames[entry], binding=names.pop(), bound_by=_tool_of(module.file)
            )
    return tuple(named)


@cache
def _tool_of(file: str | None) -> BindingTool | None:
    texts = section_data(file, ".rodata") if file else b""
    return next((tool for tool, text in _TOOLS.items() if text in texts), None)


def _lacks_name(frame: Frame, catalogue: Catalogue) -> bool:
    return frame.function is None or _is_generated(frame, catalogue)


def _is_generated(frame: Frame, catalogue: Catalogue) -> bool:
    return is_anonymous(frame) or "glue" in catalogue.meaning(frame).roles


def at_cython_line(frame: Frame, generated: list[str]) -> Frame | None:
    """The frame at its line of the .pyx file, by the comments of the C that was generated."""
    last = min(frame.line or 0, len(generated)) - 1
    marked = None
    for index in range(last, max(last - _FURTHEST_COMMENT, -1), -1):
        if generated[index].endswith(_PYX_MARK):
            marked = generated[index].removesuffix(_PYX_MARK).strip().removeprefix("*").strip()
        elif marked and (place := _PYX_PLACE.match(generated[index])):
            return replace(frame, file=place[1], line=int(place[2]), source=shown(marked))
    return None
