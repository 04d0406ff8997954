"""One process's records, as Python values. `shim/records.h` has their layout and their meaning.

The process may have been killed halfway through a record, or may still be running.
"""

import os
import struct
from collections.abc import Iterator
from enum import IntEnum, IntFlag
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from triage.capture.linux.target_files import Rights

_HEADER = struct.Struct("<6I")
_LOCK = struct.Struct("<Q4xBBBx8x")
_REQUEST = struct.Struct("<12xIIIIBBBx5I4x")
_CLOCK = struct.Struct("<64I")
_ENTRY = struct.Struct("<II")
_MODULE = struct.Struct("<Q")
_STACK = struct.Struct("<QII")
_FRAME = struct.Struct("<IIQ")
_BLOCKING_CALL = struct.Struct("<IIQ")

MOST_LOCKS, MOST_REQUESTS, _MOST_CLOCKS, _TEXT_SIZE = 1 << 18, 1 << 20, 1 << 18, 32 << 20
_LOCKS_AT = 1 << 16
_REQUESTS_AT = _LOCKS_AT + MOST_LOCKS * _LOCK.size
_CLOCKS_AT = _REQUESTS_AT + MOST_REQUESTS * _REQUEST.size
_TEXT_AT = _CLOCKS_AT + _MOST_CLOCKS * _CLOCK.size
_MODULE_ENTRY, _STACK_ENTRY, _BLOCKING_ENTRY = 2, 3, 4

# Bits of a request's mode, of a lock's flags and of a stack's. IntFlag is slow for the many.
TO_READ, NO_WAIT, IMPLIED, IN_COLLECTION = 1, 2, 4, 8
IS_BATON, IS_RECURSIVE, PREFERS_WRITERS, IS_MAIN_THREAD, DIED_WITH_FINALISER = 2, 4, 8, 16, 32
IN_HANDLER, COLLECTOR_OFF = 1, 2


class LockKind(IntEnum):
    MUTEX = 1
    RWLOCK = 2
    GUARD = 3
    ONCE = 4
    LOADER = 5
    LIBRARY_LIST = 6
    GIL = 7
    PYTHON_LOCK = 8
    PYTHON_RLOCK = 9
    THREAD = 10
    FUTURE = 11


class Gap(IntFlag):
    RAN_OUT_OF_ROOM = 1
    WAS_THINNED = 2
    WAS_HELD_UP = 4
    FREE_THREADED = 8
    OLD_PYTHON = 16
    HELD_TOO_MANY = 32
    NO_UNWINDER = 64


class Lock(NamedTuple):
    address: int
    kind: int
    flags: int
    number: int


class Request(NamedTuple):
    lock: int
    parent: int
    stack: int
    test: int
    mode: int
    gil: int
    is_guessed: int
    clocks: tuple[int, ...]


class Module(NamedTuple):
    bias: int
    path: str


class NativeCall(NamedTuple):
    module: str
    offset: int


class PythonCall(NamedTuple):
    file: str
    function: str
    line: int


class Stack(NamedTuple):
    native: tuple[NativeCall, ...] = ()
    python: tuple[PythonCall, ...] = ()
    signals: int = 0
    flags: int = 0


class BlockingCall(NamedTuple):
    kind: int
    stack: int
    hits: int


class Records:
    def __init__(self, path: Path) -> None:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())

            def area(start: int, count: int, most: int, size: int) -> bytes:
                data = os.pread(file.fileno(), min(count, most) * size, start)
                return data[: len(data) - len(data) % size]

            header = area(0, 1, 1, _HEADER.size) or bytes(_HEADER.size)
            self.pid, gaps, locks, requests, clocks, text = _HEADER.unpack(header)
            self._locks = area(_LOCKS_AT, locks, MOST_LOCKS, _LOCK.size)
            self._requests = area(_REQUESTS_AT, requests, MOST_REQUESTS, _REQUEST.size)
            self._clocks = area(_CLOCKS_AT, clocks, _MOST_CLOCKS, _CLOCK.size)
            self._text = area(_TEXT_AT, text, _TEXT_SIZE, 1)
        self.gaps = Gap(gaps) if self.pid else Gap.RAN_OUT_OF_ROOM
        self.rights = Rights(status.st_uid, status.st_gid)
        self._stacks: dict[int, Stack] = {}

    def lock(self, number: int) -> Lock:
        return Lock(*_item(_LOCK, self._locks, number * _LOCK.size))

    def request(self, number: int) -> Request:
        fields = _item(_REQUEST, self._requests, number * _REQUEST.size)
        return Request._make((*fields[:7], tuple(filter(None, dict.fromkeys(fields[7:])))))

    def clock(self, number: int) -> tuple[int, ...]:
        return _item(_CLOCK, self._clocks, number * _CLOCK.size)

    @cached_property
    def requests(self) -> list[tuple[int, ...]]:
        """All of them by number, with fields in Request's order. A free one has lock 0."""
        return list(_REQUEST.iter_unpack(self._requests))

    @cached_property
    def gils(self) -> dict[int, int]:
        """Maps the number that a request gives to that GIL's lock."""
        locks = enumerate(_LOCK.iter_unpack(self._locks))
        return {number: lock for lock, (_, kind, _, number) in locks if kind == LockKind.GIL}

    def string(self, offset: int) -> str:
        return self._string_at(offset + _ENTRY.size) if offset else ""

    def stack_flags(self, offset: int) -> int:
        return _item(_STACK, self._text, offset + _ENTRY.size)[1] if offset else 0

    def stack(self, offset: int) -> Stack:
        if offset not in self._stacks:
            self._stacks[offset] = self._read_stack(offset)
        return self._stacks[offset]

    @cached_property
    def modules(self) -> list[Module]:
        return [self._module(offset) for offset in self._entries(_MODULE_ENTRY)]

    @cached_property
    def blocking_calls(self) -> list[BlockingCall]:
        starts = (offset + _ENTRY.size for offset in self._entries(_BLOCKING_ENTRY))
        return [BlockingCall(*_item(_BLOCKING_CALL, self._text, start)) for start in starts]

    def _entries(self, wanted: int) -> Iterator[int]:
        offset = _ENTRY.size
        while (entry := _item(_ENTRY, self._text, offset))[1]:
            if entry[0] == wanted:
                yield offset
            offset += entry[1]

    def _module(self, offset: int) -> Module:
        start = offset + _ENTRY.size
        path = self._string_at(start + _MODULE.size)
        return Module(_item(_MODULE, self._text, start)[0], os.path.normpath(path))

    def _read_stack(self, offset: int) -> Stack:
        kind, size = _item(_ENTRY, self._text, offset)
        if kind != _STACK_ENTRY:
            return Stack()
        signals, flags, count = _item(_STACK, self._text, offset + _ENTRY.size)
        starts = range(
            offset + _ENTRY.size + _STACK.size, min(offset + size, len(self._text)), _FRAME.size
        )
        native, python = [], []
        for file, function, place in (_item(_FRAME, self._text, at) for at in starts[:count]):
            if function:
                python.append(PythonCall(self.string(file), self.string(function), place))
            elif file:
                native.append(NativeCall(self._module(file).path, place))
        return Stack(tuple(native), tuple(python), signals, flags)

    def _string_at(self, start: int) -> str:
        return os.fsdecode(self._text[start : max(start, self._text.find(b"\0", start))])


def _item(layout: struct.Struct, area: bytes, start: int) -> tuple[int, ...]:
    """What lies beyond the area reads as zeros."""
    return layout.unpack(area[start : start + layout.size].ljust(layout.size, b"\0"))
