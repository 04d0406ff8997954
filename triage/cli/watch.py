"""`triage watch`"""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import options
from triage.cli.console import say
from triage.cli.options import DebuggerName, FailOn, FormatName
from triage.cli.output import EXIT_STATUS, Output, print_whole
from triage.errors import TriageError
from triage.names import counted, printable
from triage.run.pace import USUAL_AFTER


def watch(
    pids: options.Pids = None,
    match: options.Match = None,
    after: Annotated[
        float,
        typer.Option(
            metavar="SECONDS",
            min=1,
            callback=options.a_number,
            help="Report what is mid-task and has not moved for this long.",
        ),
    ] = USUAL_AFTER,
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Where the reports go.")
    ] = Path("triage-reports"),
    max_size: Annotated[
        float,
        typer.Option(
            metavar="MB",
            min=0,
            callback=options.a_number,
            help="Delete the oldest reports to stay within this size.",
        ),
    ] = 100,
    once: Annotated[
        bool, typer.Option("--once", help="Exit after the first report, with its status.")
    ] = False,
    debugger: options.Debugger = DebuggerName.auto,
    catalogue: options.Catalogues = None,
    source: options.Source = None,
    redact: options.Redact = False,
) -> None:
    """Follow running processes and their children, and write a report of each distinct hang.

    \b
      triage watch --match 'gunicorn.*shop' --dir /var/lib/triage
      triage watch 4242 --after 60 --once
    """
    from triage.pipeline.live import require_linux

    require_linux("lldb -p PID --batch -o 'bt all' | triage")
    from triage import catalogue as catalogues
    from triage.report.wording import verdict_word
    from triage.run.report_folder import ReportFolder
    from triage.run.targets import Targets
    from triage.run.watch import Repeat, Watch
    from triage.run.watcher import Watching

    if not pids and not match:
        raise TriageError("Name a process: triage watch PID, or triage watch --match REGEX")
    gc.enable()
    output = Output(FormatName.text, None, FailOn.deadlock, source, redact)
    output.check()
    watching = Watching(debugger.value, False, catalogues.load(catalogue or ()), say)
    targets, reports = Targets(pids or (), match), ReportFolder(folder, max_size * 1e6)
    say(f"Watching {counted(len(targets()), 'process', 'processes')}; reports go to {folder}.")
    for event in Watch(targets, after, watching).events():
        if isinstance(event, Repeat):
            say(f"The hang {event.signature} has now been seen {event.times} times.")
            continue
        diagnosis = output.prepared(event.diagnosis)
        line = f"{verdict_word(diagnosis)}  {event.finding.rule}  {diagnosis.summary}"
        try:
            line += f"  {reports.add(diagnosis, event.finding)}"
        except TriageError as error:
            say(str(error))
        try:
            print_whole(" ".join(printable(line).splitlines()) + "\n", sys.stdout)
        except TriageError as error:  # the next report is still worth writing
            say(str(error))
        if once:
            raise typer.Exit(EXIT_STATUS[diagnosis.verdict])
