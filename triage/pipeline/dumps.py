"""Pasted and saved dumps -> Diagnosis."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from triage import catalogue as catalogues
from triage.model.diagnosis import Diagnosis
from triage.parse.limits import check_size
from triage.parse.scanner import scan
from triage.parse.threads.frame_order import innermost_first
from triage.parse.threads.snapshot import snapshot_of
from triage.pipeline.diagnose import diagnose
from triage.pipeline.inputs import Progress, read_inputs, require_content
from triage.pipeline.job_files import JobFiles


def analyze(text: str, *, catalogue: Iterable[str | PathLike[str]] = ()) -> Diagnosis:
    """Diagnose the text of a dump. `catalogue` names TOML files of your own lock types.

    Raises TriageError if the text has nothing to diagnose.
    """
    known = catalogues.load([Path(path) for path in catalogue])
    check_size("The text", len(text), text.count("\n"))
    scans = [scan([text], "the text", known.messages)]
    snapshot = innermost_first(snapshot_of(scans), known)
    job = JobFiles(known)
    job.add_log(scans[0], lambda: text, "the text")
    snapshot = job.added_to(snapshot, scans)
    content = snapshot.processes or snapshot.messages
    require_content(content, "the text holds no backtrace", scans, text)
    return diagnose(snapshot, known)


def analyze_files(
    files: Sequence[Path], catalogue: Sequence[Path], progress: Progress
) -> Diagnosis:
    """A lone saved diagnosis is reported as it was saved, unless a catalogue is added."""
    known = catalogues.load(catalogue)
    content = read_inputs(files, known, progress)
    if isinstance(content, Diagnosis):
        if content.groups and not catalogue:
            return content
        content = content.snapshot()
    progress("Analysing")
    return diagnose(content, known)
