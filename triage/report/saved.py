"""Diagnosis <-> JSON."""

import json
from collections.abc import Sized

import msgspec

from triage.errors import TriageError
from triage.model.diagnosis import SCHEMA, Diagnosis, ThreadRef
from triage.model.snapshot import RepeatedFrames


class _Version(msgspec.Struct):
    schema: int


def to_json(diagnosis: Diagnosis) -> str:
    try:
        return msgspec.json.encode(diagnosis, enc_hook=expanded).decode() + "\n"
    except UnicodeEncodeError:  # a file's name is not UTF-8
        plain = msgspec.to_builtins(diagnosis, enc_hook=expanded)
        return json.dumps(plain, ensure_ascii=False).encode(errors="replace").decode() + "\n"


def expanded(value: object) -> object:
    if isinstance(value, RepeatedFrames):
        return list(value)
    raise NotImplementedError(type(value))


def load_saved(text: str, name: str) -> Diagnosis:
    try:
        schema = msgspec.json.decode(text, type=_Version).schema
        if schema > SCHEMA:
            raise TriageError(
                f"{name} has schema {schema}, and this triage reads up to {SCHEMA}. Upgrade triage."
            )
        diagnosis = msgspec.json.decode(text, type=Diagnosis)
        _check_indexes(diagnosis)
    except (msgspec.MsgspecError, IndexError, RecursionError) as error:
        raise TriageError(
            f"{name} is a truncated or damaged saved diagnosis ({error}). Save it again, or give "
            "triage the dump itself."
        ) from error
    return diagnosis


def _check_indexes(diagnosis: Diagnosis) -> None:
    def check(index: int, items: Sized, what: str) -> None:
        if not 0 <= index < len(items):
            raise IndexError(f"it refers to a {what} that is not there")

    refs: list[ThreadRef] = [rank.thread for rank in diagnosis.ranks]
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
    for column in columns:
        for index in (index for step in column.steps for index in step.frames):
            check(index, diagnosis.thread(column.thread).frames, "frame")
