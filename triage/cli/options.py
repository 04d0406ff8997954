"""Options that several commands take."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from triage.errors import TriageError


class FormatName(StrEnum):
    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"


class DebuggerName(StrEnum):
    auto = "auto"
    gdb = "gdb"
    lldb = "lldb"
    elfutils = "elfutils"


class FailOn(StrEnum):
    deadlock = "deadlock"
    hazard = "hazard"


Pids = Annotated[
    list[int] | None, typer.Argument(metavar="[PID]...", help="Process or thread ids.")
]
Match = Annotated[str | None, typer.Option(metavar="REGEX", help="Find processes by command line.")]
Format = Annotated[FormatName, typer.Option("--format", help="How to print the report.")]
Outputs = Annotated[
    list[Path] | None,
    typer.Option(
        "-o",
        "--output",
        metavar="FILE",
        help="Also write a .html, .json, .md or .txt report. Repeatable.",
    ),
]
Fail = Annotated[FailOn, typer.Option("--fail-on", help="With `hazard`, a hazard exits 1 too.")]
Catalogues = Annotated[
    list[Path] | None,
    typer.Option(
        "--catalogue", metavar="FILE", help="A TOML file of your own lock types. Repeatable."
    ),
]
Source = Annotated[
    Path | None, typer.Option("--source", metavar="DIR", help="Show source lines from this folder.")
]
Redact = Annotated[
    bool, typer.Option("--redact", help="Remove argument values, home folders and host names.")
]
Debugger = Annotated[DebuggerName, typer.Option("--debugger", help="What names the frames.")]
Stop = Annotated[
    bool,
    typer.Option(
        "--stop/--no-stop",
        help="Stop each thread briefly, for frames that cannot be had otherwise. "
        "That can cut a system call short.",
    ),
]


def a_number(parameter: typer.CallbackParam, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise TriageError(f"{parameter.opts[0]} needs a number.")
    return value
