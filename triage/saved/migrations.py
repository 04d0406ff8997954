"""Brings a diagnosis that an earlier release saved up to date, once, as it is loaded.

Revision 1 kept some facts only in its sentences. This is the one place that reads them back.
"""

import re
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from triage.masking import masked, masked_command
from triage.model.diagnosis import Diagnosis, Group, ThreadRef
from triage.model.snapshot import Process, Thread
from triage.names import short_function, thread_label

_CODE = ("arguments", "source", "example", "function", "expression")
_THREAD_NUMBER = re.compile(r"\bthread (\d{1,18})")


def from_revision_1(old: Diagnosis) -> Diagnosis:
    old = msgspec.convert(_without_secrets(msgspec.to_builtins(old)), Diagnosis)
    return replace(
        old,
        processes=tuple(map(_process, old.processes)),
        groups=tuple(_group(old, group) for group in old.groups),
        subjects=() if old.findings or old.leads else _named_in_summary(old),
    )


def _without_secrets(value: object, key: str = "") -> object:
    """Its sentences already quote what a capture now masks beforehand."""
    if isinstance(value, dict):
        return {name: _without_secrets(each, name) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_secrets(each, key) for each in value]
    return _masked(value, key in _CODE) if isinstance(value, str) else value


@lru_cache(maxsize=1 << 16)
def _masked(text: str, is_code: bool) -> str:
    return masked(text) if is_code else masked_command(text)


def _process(process: Process) -> Process:
    return replace(
        process,
        threads=tuple(map(_thread, process.threads)),
        task_raised=any(" has raised " in death for death in process.deaths),
    )


def _thread(thread: Thread) -> Thread:
    task, reading = thread.task, thread.reading
    if task:  # its position was Python's `hash`, which differs from one run of triage to the next
        task = replace(task, position=0)
    if (
        reading and reading.endpoint
    ):  # who connected was not saved, and a client must not be cleared
        reading = replace(reading, outbound=True)
    return replace(thread, task=task, reading=reading)


def _group(diagnosis: Diagnosis, group: Group) -> Group:
    """The first release did not put a group's place into words."""
    if group.where or group.place is None:
        return group
    frame = diagnosis.thread(group.threads[0]).frames[group.place]
    return replace(group, where=short_function(frame))


def _named_in_summary(diagnosis: Diagnosis) -> tuple[ThreadRef, ...]:
    summary = diagnosis.summary.replace("Thread ", "thread ") + " "
    numbers = set(map(int, _THREAD_NUMBER.findall(summary)))
    with_that_number = (
        ThreadRef(owner, index)
        for owner, process in enumerate(diagnosis.processes)
        for index, thread in enumerate(process.threads)
        if thread.number in numbers or thread.tid in numbers
    )
    return tuple(
        ref for ref in with_that_number if f"{thread_label(diagnosis.processes, ref)} " in summary
    )
