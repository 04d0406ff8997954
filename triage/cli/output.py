"""Prints and writes a diagnosis, and turns it into an exit status."""

import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from triage.cli.console import say
from triage.cli.options import FailOn, FormatName
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.report import EXTENSIONS, render
from triage.report.files import write_whole

EXIT_STATUS = {"no-deadlock": 0, "deadlock": 1, "crash": 1, "stalled": 3, "inconclusive": 3}


@dataclass
class Output:
    form: FormatName
    files: Sequence[Path] | None
    fail_on: FailOn
    source: Path | None
    redact: bool

    def check(self, inputs: Sequence[Path] = ()) -> None:
        """Refuse a mistake before the work is done."""
        if self.source and not self.source.is_dir():
            raise TriageError(f"--source {self.source} is not a folder.")
        for file in self.files or ():
            if file.suffix.lower() not in EXTENSIONS:
                raise TriageError(
                    f"Cannot tell a format from {file}. End it in .html, .json, .md or .txt."
                )
            if any(_is_same_file(file, each) for each in inputs):
                raise TriageError(
                    f"{file} is an input, and will not be overwritten. Pick another name."
                )

    def prepared(self, diagnosis: Diagnosis) -> Diagnosis:
        if self.source:
            from triage.report.sources import with_sources

            diagnosis = with_sources(diagnosis, self.source)
        if self.redact:
            from triage.report.redact import redacted

            diagnosis = redacted(diagnosis)
        return diagnosis

    def deliver(self, diagnosis: Diagnosis, stream: TextIO | None = None) -> int:
        """The report is printed even if a file cannot be written: a capture may not come again."""
        diagnosis = self.prepared(diagnosis)
        problems = []
        for file in self.files or ():
            try:
                write_whole(file, render(diagnosis, EXTENSIONS[file.suffix.lower()]))
            except TriageError as error:
                problems.append(str(error))
        stream = stream or sys.stdout
        terminal = bool(stream) and stream.isatty()
        colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        width = shutil.get_terminal_size().columns if terminal else 100
        print_whole(render(diagnosis, self.form.value, width, colour), stream)
        if self.form is not FormatName.text:
            for warning in diagnosis.warnings:
                say(warning)
        if problems:
            raise TriageError(" ".join(problems))
        hazard = any(finding.severity == "hazard" for finding in diagnosis.findings)
        return EXIT_STATUS[diagnosis.verdict] or int(hazard and self.fail_on is FailOn.hazard)


def print_whole(text: str, stream: TextIO | None) -> None:
    if stream is None:
        raise TriageError("Standard output is closed. Use -o FILE.")
    try:
        stream.buffer.write(text.encode(errors="replace"))
        stream.flush()
    except OSError as error:
        # Or Python would try to flush it again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise TriageError(
            f"The report was cut short: {error.strerror}. Use -o FILE to keep it."
        ) from error


def _is_same_file(output: Path, source: Path) -> bool:
    try:
        return os.path.samestat(output.stat(), os.fstat(0) if str(source) == "-" else source.stat())
    except OSError:
        return False
