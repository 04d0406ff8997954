"""The job summary of GitHub Actions."""

import os
from collections.abc import Callable
from pathlib import Path

from triage.model.diagnosis import Diagnosis
from triage.report import render


def add_to_job_summary(diagnosis: Diagnosis, say: Callable[[str], None]) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with Path(path).open("a", encoding="utf-8", errors="replace") as file:
                file.write("\n" + render(diagnosis, "markdown"))
        except OSError as error:
            say(f"Cannot add to the job summary at {path}: {error.strerror}.")
