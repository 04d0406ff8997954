"""The `triage` command."""

import gc
import os
import sys
from pathlib import Path


def main() -> None:
    # A large dump makes millions of objects, all of which live until the report is out.
    gc.disable()
    _put_pythonpath_last()
    try:
        from triage.cli.commands import run_command_line

        status = run_command_line(sys.argv[1:])
    except KeyboardInterrupt:
        print("triage: Interrupted.", file=sys.stderr)
        status = 130
    gc.freeze()
    sys.exit(status)


def _put_pythonpath_last() -> None:
    """It is set for the program that is run or inspected, whose modules must not replace ours."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    theirs = {str(Path(each).absolute()) for each in entries} - {str(Path(__file__).parents[2])}
    sys.path.sort(key=lambda folder: folder in theirs)
