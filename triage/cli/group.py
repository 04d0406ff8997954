"""`triage group`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import options
from triage.cli.console import Status
from triage.cli.options import FailOn, FormatName
from triage.cli.output import Output, print_whole
from triage.errors import TriageError
from triage.report import EXTENSIONS
from triage.report.files import write_whole


def group(
    paths: Annotated[
        list[Path], typer.Argument(metavar="FILE|DIR...", help="Dumps or saved JSON.")
    ],
    form: options.Format = FormatName.text,
    files: options.Outputs = None,
    catalogue: options.Catalogues = None,
    redact: options.Redact = False,
) -> None:
    """Sort many reports into distinct bugs. Each file is an incident of its own.

    \b
      triage group reports/ -o bugs.html
    """
    from triage.pipeline.inputs import files_in
    from triage.pipeline.tracker import grouped
    from triage.report.tracker import render_tracker

    output = Output(form, files, FailOn.deadlock, None, redact)
    inputs = files_in(paths)
    output.check([*inputs, *(catalogue or ())])
    with Status() as status:
        tracker = grouped(inputs, catalogue or (), output.prepared, status)
    print_whole(render_tracker(tracker, form.value), sys.stdout)
    for file in files or ():
        write_whole(file, render_tracker(tracker, EXTENSIONS[file.suffix.lower()]))
    if not (tracker.groups or tracker.undiagnosed):
        raise TriageError("None of the files could be read.")
