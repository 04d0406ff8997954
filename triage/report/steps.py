"""The frames that a step of a story shows, with each recursion told as one row."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from triage.model.diagnosis import Column, Diagnosis, Step
from triage.model.snapshot import Frame, calls_of
from triage.names import listed, short_function
from triage.report import folding

_MOST_PARTNERS, _LONGEST_NAME = 3, 40


class Row(NamedTuple):
    position: int
    frame: Frame
    recursion: str = ""  # `recursion, 100 times`


def rows_of(diagnosis: Diagnosis, column: Column, step: Step) -> Iterator[Row]:
    # An earlier step with one frame speaks of that very call, as of the one that took a lock.
    is_path = len(step.frames) > 1 or (step is column.steps[-1] and not step.line)
    recursions = _recursions(diagnosis, column) if is_path else []

    def recursion_at(index: int) -> folding.Run | int:
        return next((run for run in recursions if index in run.span), index)

    for run, indexes in groupby(step.frames, key=recursion_at):
        innermost = min(indexes)
        frame = diagnosis.frame_in(column, step, innermost)
        words = "" if isinstance(run, int) else _in_words(diagnosis, column, run, frame)
        yield Row(innermost, frame, words)


def _recursions(diagnosis: Diagnosis, column: Column) -> list[folding.Run]:
    # A thread that a finding blames is the first of its group.
    homes = (group for group in diagnosis.groups if group.threads[0] == column.thread)
    runtime = next((group.runtime_frames for group in homes), ())
    runs = folding.runs_of(calls_of(diagnosis.thread(column.thread).frames), runtime)
    return [run for run in runs if run.is_recursion]


def _in_words(diagnosis: Diagnosis, column: Column, run: folding.Run, shown: Frame) -> str:
    frames = diagnosis.thread(column.thread).frames
    names = dict.fromkeys(short_function(frames[index], _LONGEST_NAME) for index in run.turn)
    names.pop(short_function(shown, _LONGEST_NAME), None)
    partners = f" with {listed(names, _MOST_PARTNERS)}" if names else ""
    return f"recursion{partners}, {run.extent}"
