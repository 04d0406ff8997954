"""Runs in gdb's own Python. lock_variables.py asks, on standard input, and defines the answers."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import gdb  # type: ignore[import-untyped]

_MOST_FRAMES, _DEEPEST_FIELD = 1000, 6
_GUARD = re.compile(r"(?:lock_guard|(?:unique|shared|scoped|upgrade)_lock|Lock|Locker|Guard)$")
_REVERSED = re.compile(r"(?i)unlock|reverse|release")
_LIBRARY = re.compile(r"(?:std|boost|absl|tbb|folly|lock_api)::|Q[A-Z]")
_LOCK = re.compile(r"(?i)mutex|lock|spin")
_OWNS = re.compile(r"(?i)own|locked")
_INDIRECT = (gdb.TYPE_CODE_PTR, gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF)
_UNREADABLE = (gdb.error, RuntimeError, TypeError, ValueError, KeyError)

Record = dict[str, Any]


def _name(kind: Any) -> str:
    """The type's name without its template arguments."""
    name = str(kind.unqualified().name or kind.strip_typedefs().unqualified().name or "")
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name = shorter
    return name


def _fields(value: Any) -> list[Any]:
    kind = value.type.strip_typedefs()
    fields = kind.fields() if kind.code == gdb.TYPE_CODE_STRUCT else []
    return [field for field in fields if hasattr(field, "bitpos")]  # the others are static


def _target(value: Any) -> Any:
    """What it refers to, through any pointers and Arcs."""
    for _ in range(_DEEPEST_FIELD):
        if value.type.strip_typedefs().code in _INDIRECT:
            value = value.referenced_value()
        elif _name(value.type) == "alloc::sync::Arc":
            value = value["ptr"]["pointer"].dereference()["data"]
    return value


def _lock(value: Any) -> Record:
    value = _target(value)
    for field in _fields(value):
        if field.name in ("inner", "raw"):  # a Rust lock also contains the data, with its locks
            value = value[field]
    return {"address": int(value.address), "size": max(1, value.type.sizeof)}


def _leaves(value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    for field in _fields(value) if depth < _DEEPEST_FIELD else ():
        with contextlib.suppress(*_UNREADABLE):
            yield field.name or "", value[field]
            yield from _leaves(value[field], depth + 1)


def _guard(symbol: Any, value: Any) -> Record:
    name = _name(symbol.type)
    locks = []
    owns: bool | None = True
    for label, leaf in _leaves(value):
        kind = leaf.type.strip_typedefs()
        if kind.code == gdb.TYPE_CODE_BOOL and _OWNS.search(label):
            owns = None if leaf.is_optimized_out else bool(leaf)
        with contextlib.suppress(*_UNREADABLE):
            if kind.code in _INDIRECT and _LOCK.search(_name(kind.target())):
                locks.append(_lock(leaf))
            elif name.startswith("Q") and label in ("val", "q_val"):  # Qt 5: the lock, and a bit
                locks, owns = [{"address": int(leaf) & ~1, "size": 8}], bool(int(leaf) & 1)
    return {
        "name": symbol.name,
        "line": symbol.line,
        "locks": locks,
        "owns": owns,
        "shared": bool(re.search("shared_lock|Read", name)),
        "is_standard": bool(_LIBRARY.match(name)),
    }


def _symbols(frame: Any) -> Iterator[Any]:
    block = frame.block()
    while block:
        yield from block
        block = None if block.function else block.superblock


def _guards(frame: Any) -> Iterator[Record]:
    for symbol in _symbols(frame):
        with contextlib.suppress(*_UNREADABLE):
            name = _name(symbol.type) if symbol.is_variable else ""
            if _GUARD.search(name) and not _REVERSED.search(name):
                yield _guard(symbol, symbol.value(frame))


def _member(expression: str) -> str | None:
    with contextlib.suppress(*_UNREADABLE):
        owner, name = re.findall(r"^(?:(.+)(?:\.|->))?(\w+)$", expression)[0]
        kind = gdb.parse_and_eval(owner or "this").type
        while kind.strip_typedefs().code in _INDIRECT:
            kind = kind.strip_typedefs().target()
        if any(field.name == name for field in kind.strip_typedefs().fields()):
            return f"{_name(kind).rpartition('::')[2]}::{name}"
    return None


def _own_frame(frame: Any, expressions: list[str]) -> Record:
    frame.select()
    values = {}
    for expression in expressions:
        with contextlib.suppress(*_UNREADABLE, IndexError):
            values[expression] = _lock(gdb.parse_and_eval(expression))
            values[expression]["member"] = _member(expression)
    return {"guards": list(_guards(frame)), "values": values}


def _library_frame(frame: Any) -> Record:
    for symbol in _symbols(frame):
        if symbol.is_argument and symbol.name in ("this", "self"):
            name = _name(_target(symbol.value(frame)).type)
            if re.search(r"(?i)(?:mutex|rwlock)$", name):
                return {"subject": _lock(symbol.value(frame))}
    return {}


def _thread(asked: dict[str, list[str]]) -> Record:
    answers: Record = {}
    frame = gdb.newest_frame()
    for _ in range(_MOST_FRAMES):
        if frame is None or asked.keys() <= answers.keys():
            break
        key = f"{frame.pc()}:{frame.find_sal().line}"
        if key not in answers:
            answers[key] = {}
            with contextlib.suppress(*_UNREADABLE):
                is_own = key in asked
                answers[key] = _own_frame(frame, asked[key]) if is_own else _library_frame(frame)
        frame = frame.older()
    return answers


def _answer(questions: dict[str, dict[str, list[str]]]) -> Record:
    answers = {}
    for thread in gdb.selected_inferior().threads():
        with contextlib.suppress(*_UNREADABLE):
            thread.switch()
            answers[thread.ptid[1]] = _thread(questions[str(thread.ptid[1])])
    return answers


print("\n@" + json.dumps(_answer(json.load(sys.stdin))))
