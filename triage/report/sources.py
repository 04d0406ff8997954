"""Adds source lines from a folder that the user names. No path outside it is ever opened."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from triage.model.diagnosis import Diagnosis
from triage.model.snapshot import Frame
from triage.sourcefile import source_line


def with_sources(diagnosis: Diagnosis, folder: Path) -> Diagnosis:
    root = folder.resolve()

    @cache
    def by_name() -> dict[str, list[Path]]:
        files: dict[str, list[Path]] = {}
        for path in root.rglob("*.*"):
            files.setdefault(path.name, []).append(path)
        return files

    @cache
    def find(file: str) -> Path | None:
        """The one file whose path ends most like the printed one."""
        parts = PurePosixPath(file).parts
        found = by_name().get(parts[-1], []) if parts else []
        for length in range(2, len(parts) + 1):
            found = [path for path in found if path.parts[-length:] == parts[-length:]] or found
        return found[0] if len(found) == 1 and found[0].resolve().is_relative_to(root) else None

    def annotated(frames: Sequence[Frame]) -> tuple[Frame, ...]:
        return tuple(
            replace(frame, source=source_line(path, frame.line) or frame.source)
            if frame.file and frame.line and (path := find(frame.file))
            else frame
            for frame in frames
        )

    shown = {group.threads[0] for group in diagnosis.groups[:1000]}
    findings = (*diagnosis.findings, *diagnosis.leads)
    shown.update(column.thread for finding in findings for column in finding.columns)
    threads = [list(process.threads) for process in diagnosis.processes]
    for ref in shown:
        thread = diagnosis.thread(ref)
        threads[ref.process][ref.thread] = replace(thread, frames=annotated(thread.frames))
    pairs = zip(diagnosis.processes, threads, strict=True)
    return replace(diagnosis, processes=tuple(replace(p, threads=tuple(t)) for p, t in pairs))
