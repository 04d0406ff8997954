"""What the findings say of threads and frames. No limit of a report drops these."""

from collections.abc import Sequence
from typing import NamedTuple

from triage.model.diagnosis import Diagnosis, Finding, ThreadRef
from triage.report import wording

_MOST_NAMED = 12


class Note(NamedTuple):
    text: str
    source: str | None = None  # the statement that took a lock


Notes = dict[ThreadRef, dict[int, list[Note]]]


def named_threads(finding: Finding) -> list[ThreadRef]:
    """Takes the first and the last of many, since a job lists its odd rank near the end."""
    threads = finding.threads
    if len(threads) <= _MOST_NAMED:
        return list(threads)
    return [*threads[: _MOST_NAMED - 2], *threads[-2:]]


def headline_threads(diagnosis: Diagnosis) -> list[ThreadRef]:
    lead = wording.opening(diagnosis)
    return named_threads(lead) if lead else list(diagnosis.subjects)


def notes_of(diagnosis: Diagnosis, findings: Sequence[Finding]) -> Notes:
    """Each step goes on its innermost frame, and each lock on the frame that took it."""
    notes: Notes = {}

    def add(ref: ThreadRef, index: int, note: Note) -> None:
        if note not in (on_frame := notes.setdefault(ref, {}).setdefault(index, [])):
            on_frame.append(note)

    # A crash is marked on the program's frame, and not on the `abort` beneath it.
    dead = {ref for finding in findings if finding.severity == "crash" for ref in finding.threads}
    sites = {g.threads[0]: g.place for g in diagnosis.groups if dead and g.threads[0] in dead}
    for column in (column for finding in findings for column in finding.columns):
        site = sites.get(column.thread)
        for count, step in enumerate(column.steps, 1):
            for index in [each for each in step.frames if each == site] or step.frames[-1:]:
                at_line = f", at line {step.line}" if step.line else ""
                add(column.thread, index, Note(f"{count}. {step.text}{at_line}", step.source))
        mentioned = {(step.frames[-1], step.line) for step in column.steps if step.frames}
        for use in diagnosis.thread(column.thread).locks[:_MOST_NAMED]:
            if (
                use.state in ("guarded", "taken")
                and use.line
                and (use.frame, use.line) not in mentioned
            ):
                text = f"took {use.expression or use.member or 'a lock'}, at line {use.line}"
                add(column.thread, use.frame, Note(text, use.source))
    return notes


def group_numbers(diagnosis: Diagnosis) -> list[list[int]]:
    """Each thread's group, by process and thread; -1 if it has none."""
    numbers = [[-1] * len(process.threads) for process in diagnosis.processes]
    for number, group in enumerate(diagnosis.groups):
        for ref in group.threads:
            numbers[ref.process][ref.thread] = number
    return numbers
