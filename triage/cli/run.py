"""`triage run`"""

import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import options
from triage.cli.console import say
from triage.cli.options import DebuggerName, FailOn, FormatName
from triage.cli.output import Output
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="What to run.")],
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0,
            callback=options.a_number,
            help="Diagnose and end it after this long.",
        ),
    ] = None,
    audit_locks: Annotated[
        bool, typer.Option("--audit-locks", help="Predict deadlocks from a run that passes.")
    ] = False,
    audit_gil: Annotated[
        bool, typer.Option("--audit-gil", help="Report native waits made with the GIL held.")
    ] = False,
    accept: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Functions or signatures that an audit may pass, one a line."
        ),
    ] = None,
    kill_on_deadlock: Annotated[
        bool,
        typer.Option("--kill-on-deadlock", help="End it as soon as a deadlock holds it up."),
    ] = False,
    kill_children: Annotated[
        bool,
        typer.Option(
            "--kill-children/--leave-children", help="End what the command leaves running."
        ),
    ] = False,
    stop: options.Stop = False,
    debugger: options.Debugger = DebuggerName.auto,
    form: options.Format = FormatName.text,
    files: options.Outputs = None,
    fail_on: options.Fail = FailOn.deadlock,
    catalogue: options.Catalogues = None,
    source: options.Source = None,
    redact: options.Redact = False,
) -> None:
    """Run a command; diagnose it on standard error if it hangs, and at the timeout exit 124.

    \b
      triage run --timeout 600 -o hang.html -- python train.py
      triage run --audit-locks --fail-on hazard -- python -m pytest
    """
    from triage.pipeline.live import require_linux

    require_linux("the command, and pipe `lldb -p PID --batch -o 'bt all'` to triage if it hangs")
    from triage import catalogue as catalogues
    from triage.audit.preload import Audit, Audits
    from triage.run.command import Limits, exit_like, run_watched
    from triage.run.summary import add_to_job_summary
    from triage.run.watcher import Watching

    gc.enable()
    output = Output(form, files, fail_on, source, redact)
    output.check([Path(word) for word in command])
    audit = Audit(Audits(audit_locks, audit_gil), accept) if audit_locks or audit_gil else None

    def report(diagnosis: Diagnosis) -> int:
        try:
            add_to_job_summary(output.prepared(diagnosis), say)
            return output.deliver(diagnosis, sys.stderr)
        except TriageError as error:
            say(str(error))
            return 2

    limits = Limits(timeout, kill_on_deadlock, kill_children)
    watching = Watching(debugger.value, stop, catalogues.load(catalogue or ()), say)
    status = run_watched(command, limits, audit, watching, report)
    raise typer.Exit(exit_like(status))
