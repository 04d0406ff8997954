"""The `triage` command."""

import gc
import sys


def main() -> None:
    # A large dump makes millions of objects, all of which live until the report is out.
    gc.disable()
    try:
        from triage.cli.commands import run_command_line

        status = run_command_line(sys.argv[1:])
    except KeyboardInterrupt:
        print("triage: Interrupted.", file=sys.stderr)
        status = 130
    gc.freeze()
    sys.exit(status)
