"""Lines and inlined calls from a file's own DWARF, for when no debugger gives them."""

import time
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import Any

from triage.capture.elf.symbol_table import section_size
from triage.model.snapshot import Frame
from triage.parse.frames.symbols import function_in

_LARGEST = 64 << 20  # bytes of .debug_info; pyelftools reads all of it
_SCOPES = ("DW_TAG_namespace", "DW_TAG_structure_type", "DW_TAG_lexical_block")
_SPLIT = {"DW_AT_dwo_name", "DW_AT_GNU_dwo_name"}
_CALLS = ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine")

Entry = Any  # a DIE
Unit = Any


class DebugInfo:
    def __init__(self, path: str, deadline: float) -> None:
        self._deadline = deadline
        self._dwarf: Any = None
        self.needs_debugger = False  # it has lines, in a form that pyelftools cannot read
        try:
            self._dwarf = _dwarf_of(path)
        except Exception:  # the file is the target's, and pyelftools fails in many ways
            self.needs_debugger = True
        self._rows, self._functions = cache(self._read_rows), cache(self._read_functions)

    def frames(self, address: int) -> list[Frame]:
        """Returns the frames at a linked address, innermost first, or none if time runs out."""
        if self._dwarf is None or time.monotonic() > self._deadline:
            return []
        try:
            return self._frames(address)
        except Exception:
            return []

    def _frames(self, address: int) -> list[Frame]:
        unit = next(u for u in self._dwarf.iter_CUs() if self._covers(u.get_top_DIE(), address))
        if not _SPLIT.isdisjoint(unit.get_top_DIE().attributes):
            self.needs_debugger = True
            return []
        rows, files = self._rows(unit)
        _, file, line = rows[bisect_right(rows, address, key=itemgetter(0)) - 1]
        calls = [next(f for f in self._functions(unit) if self._covers(f, address))]
        while inner := next((c for c in _calls_in(calls[-1]) if self._covers(c, address)), None):
            calls.append(inner)
        frames = []
        for call in reversed(calls):
            inlined = call is not calls[0]
            frames.append(
                Frame(_name(call), None, None, files.get(file), line or None, inlined=inlined)
            )
            file, line = _value(call, "DW_AT_call_file"), _value(call, "DW_AT_call_line")
        return frames

    def _read_functions(self, unit: Unit) -> list[Entry]:
        found = []
        for entry in _calls_in(unit.get_top_DIE()):
            if time.monotonic() > self._deadline:
                raise TimeoutError
            if "DW_AT_low_pc" in entry.attributes or "DW_AT_ranges" in entry.attributes:
                found.append(entry)
        return found

    def _read_rows(self, unit: Unit) -> tuple[list[tuple[int, int, int]], dict[int, str]]:
        program = self._dwarf.line_program_for_CU(unit)
        states = [entry.state for entry in program.get_entries() if entry.state]
        # The last row for an address counts, and a sequence's end may be another's start.
        states.sort(key=lambda state: (state.address, not state.end_sequence))
        first = 0 if program["version"] >= 5 else 1  # what the tables count from
        folders = [b""] * first + list(program["include_directory"])
        base = _text(_value(unit.get_top_DIE(), "DW_AT_comp_dir") or b"")
        files = {
            number: str(PurePosixPath(base, _text(folders[file.dir_index]), _text(file.name)))
            for number, file in enumerate(program["file_entry"], first)
        }
        return [(state.address, state.file, state.line) for state in states], files

    def _covers(self, entry: Entry, address: int) -> bool:
        return any(start <= address < end for start, end in self._ranges(entry))

    def _ranges(self, entry: Entry) -> Iterator[tuple[int, int]]:
        if end := entry.attributes.get("DW_AT_high_pc"):
            start = _value(entry, "DW_AT_low_pc")
            yield start, end.value + (0 if end.form.startswith("DW_FORM_addr") else start)
        elif (offset := _value(entry, "DW_AT_ranges")) is not None:
            base = _value(entry.cu.get_top_DIE(), "DW_AT_low_pc") or 0
            for each in self._dwarf.range_lists().get_range_list_at_offset(offset, entry.cu):
                if hasattr(each, "base_address"):
                    base = each.base_address
                else:
                    shift = 0 if each.is_absolute else base
                    yield each.begin_offset + shift, each.end_offset + shift


def _dwarf_of(path: str) -> Any:
    if not section_size(path, ".debug_info"):
        return None
    from elftools.elf.elffile import ELFFile  # slow to load

    with Path(path).open("rb") as file:
        elf = ELFFile(file)
        section = elf.get_section_by_name(".debug_info")
        is_small = section is not None and section.data_size <= _LARGEST
        return elf.get_dwarf_info(follow_links=False) if is_small else None


def _calls_in(entry: Entry) -> Iterator[Entry]:
    for child in entry.iter_children():
        if child.tag in _CALLS:
            yield child
        elif child.tag in _SCOPES:
            yield from _calls_in(child)


def _name(entry: Entry) -> str | None:
    """It is on the entry itself, or on the declaration that the entry leads to."""
    plain = None
    for _ in range(4):
        if linked := _value(entry, "DW_AT_linkage_name"):
            return function_in(_text(linked))
        plain = plain or _value(entry, "DW_AT_name")
        link = next(
            (a for a in ("DW_AT_abstract_origin", "DW_AT_specification") if a in entry.attributes),
            None,
        )
        if link is None:
            break
        entry = entry.get_DIE_from_attribute(link)
    return function_in(_text(plain)) if plain else None


def _value(entry: Entry, attribute: str) -> Any:
    return entry.attributes[attribute].value if attribute in entry.attributes else None


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
