"""Has gdb read guard variables, and the addresses of locks, from the copies of the stacks."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from triage.capture.elf.image import Task
from triage.capture.stacks.debuggers import DebuggerError, installed
from triage.capture.stacks.unwind import Unwinder
from triage.model.snapshot import Frame

_SCRIPT = Path(__file__).with_name("lock_variables_in_gdb.py")
# Names, members and subscripts. The text is a source file's, so it may not call or assign.
_EVALUABLE = re.compile(r"\*?[A-Za-z_]\w*(?:(?:::|\.|->)\w+|\[\w+\])*")


class Lock(Struct, frozen=True):
    address: int
    size: int
    member: str | None = None  # `Account::m`


class Guard(Struct, frozen=True):
    name: str
    line: int
    locks: tuple[Lock, ...]
    owns: bool | None  # None: it has a flag for that, which could not be read
    shared: bool
    is_standard: bool  # its type is a library's, so what it does is known


class Answer(Struct, frozen=True):
    """What gdb says of one frame."""

    guards: tuple[Guard, ...] = ()
    values: dict[str, Lock] = {}
    subject: Lock | None = None  # of a library's frame: the lock whose method it runs


Answers = Mapping[str, Answer]


def key(frame: Frame) -> str:
    """Inlined calls share an address, and every debugger gives them the same lines."""
    return f"{frame.address}:{frame.line}"


def read(
    unwinder: Unwinder, asked: Mapping[Task, Mapping[str, list[str]]]
) -> Mapping[int, Answers]:
    """Asks gdb for the expressions of each own frame, by thread. It needs a gdb with Python."""
    from triage.capture.stacks.debuggers import gdb  # slow to load

    program = next((each.program for each in installed() if each.name == "gdb"), None)
    if not (program and asked):
        return {}
    questions = {
        task.tid: {at: list(filter(_EVALUABLE.fullmatch, each)) for at, each in frames.items()}
        for task, frames in asked.items()
    }
    errors = DebuggerError, OSError, msgspec.DecodeError
    with suppress(*errors), unwinder.request(list(asked), program, with_data=True) as request:
        output = gdb.run_script(request, _SCRIPT, msgspec.json.encode(questions).decode())
        return msgspec.json.decode(output.rpartition("\n@")[2], type=dict[int, dict[str, Answer]])
    return {}
