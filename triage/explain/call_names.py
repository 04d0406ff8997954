"""Words for a collective, its group, and an exception that a rank handles."""

from triage.model.job import (
    DEFAULT_GROUP,
    JOINS_GROUP,
    JOINS_JOB,
    RECEIVE,
    SEND,
    STORE,
    Collective,
    ProcessGroup,
    Raised,
)
from triage.model.snapshot import Frame, Process
from triage.names import place, short_function, shorten

_PLAIN = {JOINS_JOB: "the rendezvous", STORE: "the store", None: "a collective"}
_NO_DESCRIPTION = (None, "", "undefined")


def call_name(call: Collective, process: Process) -> str:
    """`all_reduce 6 of group experts`, or `send to rank 1`. The default group goes unsaid."""
    words = _PLAIN.get(call.operation, call.operation or "")
    if call.number is not None:
        words = f"{call.operation or 'collective'} {call.number}"
    if call.peer is not None and call.operation in (SEND, RECEIVE):
        return f"{words} {'to' if call.operation == SEND else 'from'} rank {call.peer}"
    if call.group in (None, DEFAULT_GROUP):
        return words
    groups = (group for group in process.process_groups if group.name == call.group)
    name = group_name(next(groups, ProcessGroup(call.group or "")))
    return f"{words} {'for' if call.operation == JOINS_GROUP else 'of'} {name}"


def group_name(group: ProcessGroup) -> str:
    if group.name == DEFAULT_GROUP:
        return "the default group"
    is_described = group.description not in _NO_DESCRIPTION
    return f"group {shorten(group.description or '' if is_described else group.name, 50)}"


def exception(raised: Raised) -> str:
    """`KeyError: 'x' in encode (data.py:22)`"""
    words = f"{raised.type}: {raised.message}" if raised.message else raised.type
    if raised.function is None:
        return words
    frame = Frame(raised.function, file=raised.file, line=raised.line, python=True)
    return f"{words} in {short_function(frame)} ({place(frame)})"
