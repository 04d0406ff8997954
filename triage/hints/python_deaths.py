"""Adds to a Python process its threads, tasks and futures that have ended badly."""

from collections.abc import Iterable

from msgspec.structs import replace

from triage.capture.python.objects.deaths import deaths, task_failures
from triage.capture.python.sample import PythonSample
from triage.model.snapshot import Process

_MOST_DEATHS, _MOST_TASKS = 4, 2500


def with_deaths(process: Process, sample: PythonSample, reached: Iterable[int] = ()) -> Process:
    """`reached` has more objects to look among, beside the event loop's own list of tasks."""
    failures = list(task_failures(sample.view, [*reached, *sample.listed[:_MOST_TASKS]]))
    ended = list(dict.fromkeys([*failures, *deaths(sample.view, sample.is_forked)]))
    everyone = dict.fromkeys([*ended[:_MOST_DEATHS], *process.deaths])
    return replace(process, deaths=tuple(everyone), task_raised=bool(failures))
