"""Arguments in, one call, output out. Each command imports only what it needs."""

import errno
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from triage.cli import options
from triage.cli.console import Status, say
from triage.cli.group import group
from triage.cli.options import DebuggerName, FailOn, FormatName
from triage.cli.output import Output, print_whole
from triage.cli.run import run
from triage.cli.watch import watch
from triage.errors import TriageError
from triage.version import __version__

_OWN_OPTIONS = {"--help", "-h", "--version", "--install-completion", "--show-completion"}

app = typer.Typer(
    context_settings={"help_option_names": ["-h", "--help"]},
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class _Interrupted(BaseException):
    """Carries Ctrl-C past typer, which would swallow a KeyboardInterrupt in silence."""


def run_command_line(arguments: list[str]) -> int:
    commands = {each.callback.__name__ for each in app.registered_commands if each.callback}
    if not arguments and sys.stdin and sys.stdin.isatty():
        arguments = ["--help"]
    elif not arguments or arguments[0] not in commands | _OWN_OPTIONS:
        arguments = ["analyze", *arguments]
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        app(arguments, prog_name="triage")
    except SystemExit as done:
        return done.code if isinstance(done.code, int) else 0
    except _Interrupted:
        raise KeyboardInterrupt from None
    except TriageError as error:
        say(str(error))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            return _internal_error(error)
        say(f"The output was cut short: {error.strerror}.")
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would fail again as it exits
    except MemoryError:
        say("Out of memory. Cut the input down to the backtraces of one process.")
    except Exception as error:  # exit status 1 would be taken for a deadlock
        return _internal_error(error)
    return 2


def _internal_error(error: Exception) -> int:
    if os.environ.get("TRIAGE_DEBUG"):
        raise error
    say(f"Internal error: {error!r:.300}. Please report it; TRIAGE_DEBUG=1 shows where.")
    return 2


def _interrupt(*_: object) -> None:
    raise _Interrupted


def _show_version(asked: bool) -> None:
    if asked:
        print_whole(f"triage {__version__}\n", sys.stdout)
        raise typer.Exit


@app.callback()
def _triage(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Names the deadlock in a hung process, and says how to fix it.

    \b
      gdb -p PID -batch -ex 'thread apply all bt full' | triage -o report.html
      triage attach PID
      triage run --timeout 600 -- python train.py
      triage watch --match gunicorn --dir reports

    Exit status: 0 no deadlock, 1 deadlock or crash, 3 stalled or inconclusive, 2 error.
    """


@app.command()
def analyze(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE|DIR|-]...", help="Dumps or saved JSON; standard input if none."
        ),
    ] = None,
    form: options.Format = FormatName.text,
    files: options.Outputs = None,
    fail_on: options.Fail = FailOn.deadlock,
    catalogue: options.Catalogues = None,
    source: options.Source = None,
    redact: options.Redact = False,
) -> None:
    """Diagnose dumps. This is the default command.

    \b
      triage dump.txt -o report.html
      py-spy dump --native --pid PID | triage
      triage ranks/ --redact --format markdown
    """
    from triage.parse.seeming import CAPTURE_HINT
    from triage.pipeline.dumps import analyze_files
    from triage.pipeline.inputs import files_in

    if not paths and sys.stdin and sys.stdin.isatty():
        raise TriageError(f"Name a dump, or pipe one in. {CAPTURE_HINT}")
    output = Output(form, files, fail_on, source, redact)
    inputs = files_in(paths or [Path("-")])
    output.check([*inputs, *(catalogue or ())])
    with Status() as status:
        diagnosis = analyze_files(inputs, catalogue or (), status)
    raise typer.Exit(output.deliver(diagnosis))


app.command()(group)


@app.command()
def attach(
    pids: options.Pids = None,
    match: options.Match = None,
    no_children: Annotated[
        bool, typer.Option("--no-children", help="Leave out child processes.")
    ] = False,
    debugger: options.Debugger = DebuggerName.auto,
    stop: options.Stop = False,
    form: options.Format = FormatName.text,
    files: options.Outputs = None,
    fail_on: options.Fail = FailOn.deadlock,
    catalogue: options.Catalogues = None,
    source: options.Source = None,
    redact: options.Redact = False,
) -> None:
    """Diagnose live processes and their children, and leave them as they were.

    \b
      triage attach 4242 -o report.html
      triage attach --match 'train\\.py'
    """
    from triage.pipeline.live import diagnose_processes

    if not pids and not match:
        raise TriageError("Name a process: triage attach PID, or triage attach --match REGEX")
    output = Output(form, files, fail_on, source, redact)
    output.check()
    with Status() as status:
        diagnosis = diagnose_processes(
            pids or (), match, not no_children, debugger.value, stop, catalogue or (), status
        )
    raise typer.Exit(output.deliver(diagnosis))


@app.command()
def core(
    path: Annotated[
        Path, typer.Argument(metavar="CORE", help="A core file, also a compressed one.")
    ],
    exe: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The executable, if it has moved.")
    ] = None,
    sysroot: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The root of the machine or image that it comes from."),
    ] = None,
    debug_dirs: Annotated[
        list[Path] | None,
        typer.Option(
            "--debug-dir", metavar="DIR", help="Debug files, matched by build id. Repeatable."
        ),
    ] = None,
    debugger: options.Debugger = DebuggerName.auto,
    form: options.Format = FormatName.text,
    files: options.Outputs = None,
    fail_on: options.Fail = FailOn.deadlock,
    catalogue: options.Catalogues = None,
    source: options.Source = None,
    redact: options.Redact = False,
) -> None:
    """Diagnose a core file.

    \b
      triage core core.4242 --exe ./server
      triage core core.python3.zst --sysroot rootfs/ --debug-dir symbols/
    """
    from triage.pipeline.live import diagnose_core

    output = Output(form, files, fail_on, source, redact)
    output.check([path, *([exe] if exe else [])])
    diagnosis = diagnose_core(path, exe, sysroot, debug_dirs or (), debugger.value, catalogue or ())
    raise typer.Exit(output.deliver(diagnosis))


app.command(context_settings={"allow_interspersed_args": False})(run)
app.command()(watch)


@app.command()
def job(
    via: Annotated[
        str, typer.Option(metavar="LAUNCHER", help="Runs a command once on every node.")
    ],
    match: Annotated[str, typer.Option(metavar="REGEX", help="Finds the ranks by command line.")],
    timeout: Annotated[
        float,
        typer.Option(
            metavar="SECONDS", min=0, callback=options.a_number, help="How long nodes get."
        ),
    ] = 120,
    node_triage: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Where the nodes have triage, if not at this path."),
    ] = None,
    debugger: options.Debugger = DebuggerName.auto,
    stop: options.Stop = False,
    form: options.Format = FormatName.text,
    files: options.Outputs = None,
    fail_on: options.Fail = FailOn.deadlock,
    catalogue: options.Catalogues = None,
    source: options.Source = None,
    redact: options.Redact = False,
) -> None:
    """Capture every node of a job through its own launcher, and diagnose them together.

    \b
      triage job --via 'srun --jobid 17 --overlap --ntasks-per-node=1' --match train.py
      triage job --via 'mpirun --pernode --hostfile hosts' --match solver
    """
    from triage.cluster.job import diagnose_job

    output = Output(form, files, fail_on, source, redact)
    output.check()
    with Status() as status:
        diagnosis = diagnose_job(
            via, node_triage, match, timeout, debugger.value, stop, catalogue or (), status
        )
    raise typer.Exit(output.deliver(diagnosis))


@app.command(hidden=True)
def node(request: str) -> None:
    """What `triage job` runs on each node."""
    from triage.cluster.node import answer

    answer(request)


@app.command()
def explain(rule: Annotated[str | None, typer.Argument(help="A rule's name.")] = None) -> None:
    """List the rules, or explain one.

    \b
      triage explain gil-held-wait
    """
    from triage.rules import all_rules

    rules = {each.name: each for each in all_rules()}
    if rule is None:
        print_whole("".join(f"{name:23}{each.title}\n" for name, each in rules.items()), sys.stdout)
    elif rule in rules:
        print_whole(rules[rule].page, sys.stdout)
    else:
        raise TriageError(f"There is no rule {rule!r}. `triage explain` lists them.")


@app.command()
def doctor() -> None:
    """Check this machine's debuggers and permissions.

    \b
      triage doctor
    """
    from triage.pipeline.live import require_linux

    require_linux("lldb -p PID --batch -o 'bt all' | triage")
    from triage.audit.build import ready_built
    from triage.capture.doctor import checks

    results = list(checks(ready_built().is_file()))
    marks = ("ok" if c.passed else "FAIL" if c.required else "note" for c in results)
    print_whole(
        "".join(f"{m:6}{c.text}\n" for m, c in zip(marks, results, strict=True)), sys.stdout
    )
    raise typer.Exit(2 if any(check.required and not check.passed for check in results) else 0)
