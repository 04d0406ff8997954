"""Diagnosis <-> JSON."""

import json
from collections.abc import Sized
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from triage.errors import TriageError
from triage.model.diagnosis import SCHEMA, Diagnosis, ThreadRef
from triage.model.snapshot import Process, Thread
from triage.saved import records
from triage.saved.migrations import from_revision_1

T = TypeVar("T")


class _Version(msgspec.Struct):
    schema: int
    revision: int = 1


def to_json(diagnosis: Diagnosis) -> str:
    saved = to_records(diagnosis)
    try:
        return msgspec.json.encode(saved).decode() + "\n"
    except UnicodeEncodeError:  # a file's name is not UTF-8
        plain = msgspec.to_builtins(saved)
        return json.dumps(plain, ensure_ascii=False).encode(errors="replace").decode() + "\n"


def to_records(diagnosis: Diagnosis) -> records.Diagnosis:
    saved = _converted(replace(diagnosis, processes=()), records.Diagnosis)
    return replace(saved, processes=tuple(map(_saved_process, diagnosis.processes)))


def from_records(saved: records.Diagnosis) -> Diagnosis:
    return _converted(saved, Diagnosis)


def _saved_process(process: Process) -> records.Process:
    saved = _converted(replace(process, threads=()), records.Process)
    return replace(saved, threads=tuple(map(_saved_thread, process.threads)))


def _saved_thread(thread: Thread) -> records.Thread:
    """A large dump's frames are made on demand, so they are spelt out one thread at a time."""
    whole = replace(thread, frames=tuple(thread.frames), earlier=tuple(thread.earlier))
    return _converted(whole, records.Thread)


def _converted(record: object, namesake: type[T]) -> T:
    return msgspec.convert(record, namesake, from_attributes=True)


def load_saved(text: str, name: str) -> Diagnosis:
    try:
        version = msgspec.json.decode(text, type=_Version)
        if version.schema > SCHEMA:
            raise TriageError(
                f"{name} has schema {version.schema}, and this triage reads up to {SCHEMA}. "
                "Upgrade triage."
            )
        diagnosis = from_records(msgspec.json.decode(text, type=records.Diagnosis))
        _check_indexes(diagnosis)
    except (msgspec.MsgspecError, IndexError, RecursionError) as error:
        if str(error).startswith("Invalid enum value"):
            raise TriageError(
                f"{name} has a value that this triage does not know ({error}). If a later release "
                "saved it, upgrade triage."
            ) from error
        raise TriageError(
            f"{name} is a truncated or damaged saved diagnosis ({error}). Save it again, or give "
            "triage the dump itself."
        ) from error
    return from_revision_1(diagnosis) if version.revision == 1 else diagnosis


def _check_indexes(diagnosis: Diagnosis) -> None:
    def check(index: int, items: Sized, what: str) -> None:
        if not 0 <= index < len(items):
            raise IndexError(f"it refers to a {what} that is not there")

    for saved in diagnosis.processes:
        if saved.origin != "audit":  # one that found nothing has no threads
            check(0, saved.threads, "thread")
        for thread in saved.threads:
            of_objects = [use.frame for use in thread.uses if use.frame is not None]
            of_objects += [thread.branch.frame] if thread.branch else []
            for index in (*of_objects, *(use.frame for use in thread.locks)):
                check(index, thread.frames, "frame")
    refs: list[ThreadRef] = [*diagnosis.subjects, *(rank.thread for rank in diagnosis.ranks)]
    refs += [rank.backend for rank in diagnosis.ranks if rank.backend]
    numbers = [pile.resource for pile in diagnosis.pile_ups]
    findings = (*diagnosis.findings, *diagnosis.leads)
    columns = [column for finding in findings for column in finding.columns]
    refs += [column.thread for column in columns]
    for finding in findings:
        refs += [*finding.threads, *finding.queued]
        numbers += finding.resources
    for resource in diagnosis.resources:
        refs += [edge.thread for edge in (*resource.waiters, *resource.holders)]
    for members in (
        *(g.threads for g in diagnosis.groups),
        *(p.threads for p in diagnosis.pile_ups),
    ):
        check(0, members, "thread")
        refs += members
    for process in (*(r.process for r in refs), *(p for r in diagnosis.ranks for p in r.processes)):
        check(process, diagnosis.processes, "process")
    for ref in refs:
        check(ref.thread, diagnosis.processes[ref.process].threads, "thread")
    for number in numbers:
        check(number, diagnosis.resources, "resource")
    for group in diagnosis.groups:
        if group.place is not None:
            check(group.place, diagnosis.thread(group.threads[0]).frames, "frame")
    for column in columns:
        for index in (index for step in column.steps for index in step.frames):
            check(index, diagnosis.thread(column.thread).frames, "frame")
