"""Brings a diagnosis that an earlier release saved up to date, once, as it is loaded.

Revision 1 kept some facts only in its sentences. This is the one place that reads them back.
"""

import re

from msgspec.structs import replace

from triage.model.diagnosis import Diagnosis, Group, ThreadRef
from triage.model.snapshot import Process, Thread
from triage.names import short_function, thread_label

_THREAD_NUMBER = re.compile(r"\bthread (\d{1,18})")


def from_revision_1(old: Diagnosis) -> Diagnosis:
    return replace(
        old,
        processes=tuple(map(_process, old.processes)),
        groups=tuple(_group(old, group) for group in old.groups),
        subjects=() if old.findings or old.leads else _named_in_summary(old),
    )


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
