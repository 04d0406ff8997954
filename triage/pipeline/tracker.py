"""Files that are each an incident of their own -> the distinct bugs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from triage import catalogue as catalogues
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis, Finding
from triage.model.tracker import Bug, LeftOver, Tracker
from triage.pipeline.diagnose import diagnose
from triage.pipeline.inputs import Progress, read_inputs
from triage.report.wording import in_order


def grouped(
    files: Sequence[Path],
    catalogue: Sequence[Path],
    prepared: Callable[[Diagnosis], Diagnosis],
    progress: Progress,
) -> Tracker:
    known = catalogues.load(catalogue)
    reports: dict[str, list[tuple[str, Finding]]] = defaultdict(list)
    undiagnosed, unreadable = [], []
    for count, path in enumerate(dict.fromkeys(files), 1):
        progress(f"Reading {path} ({count:,} of {len(files):,})")
        try:
            diagnosis = prepared(_diagnosis_of(path, known))
        except TriageError as error:
            unreadable.append(LeftOver(str(path), str(error)))
            continue
        first = next(iter(in_order(diagnosis)), None)
        if first and first.signature:
            reports[first.signature].append((str(path), first))
        else:
            undiagnosed.append(LeftOver(str(path), diagnosis.summary))
    bugs = sorted((_bug(*each) for each in reports.items()), key=lambda bug: -len(bug.files))
    return Tracker(tuple(bugs), tuple(undiagnosed), tuple(unreadable))


def _diagnosis_of(path: Path, catalogue: Catalogue) -> Diagnosis:
    """A saved one is analysed afresh, so that all signatures are this release's."""
    content = read_inputs([path], catalogue, lambda status: None)
    return diagnose(content.snapshot() if isinstance(content, Diagnosis) else content, catalogue)


def _bug(signature: str, reports: list[tuple[str, Finding]]) -> Bug:
    findings = (finding for _, finding in reports)
    surest = min(findings, key=lambda finding: finding.confidence == "possible")
    files = tuple(file for file, _ in reports)
    return Bug(signature, surest.rule, surest.summary, surest.fix, files)
