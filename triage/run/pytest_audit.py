"""`pytest --triage-audit-locks`. The shim must be loaded before Python, so pytest starts again."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import pytest

from triage.audit.build import shim_library
from triage.errors import TriageError


def restart_under_audit(config: pytest.Config) -> None:
    """Returns only in a pytest that is audited already."""
    if "locks" in os.environ.get("TRIAGE_AUDITS", ""):
        return
    if sys.platform != "linux":
        raise pytest.UsageError("--triage-audit-locks needs Linux.")
    if tuple(sys.argv[1:]) != tuple(config.invocation_params.args):
        raise pytest.UsageError(
            "--triage-audit-locks cannot start pytest again from inside another program. "
            "Run that program under `triage run --audit-locks`."
        )
    options = config.known_args_namespace
    folder = Path(options.triage_dir)
    try:
        shim_library()
        folder.mkdir(parents=True, exist_ok=True)
    except (TriageError, OSError) as error:
        raise pytest.UsageError(f"--triage-audit-locks: {error}") from error
    audit = ["run", "--audit-locks", "--fail-on", "hazard"]
    for report in ("lock-audit.html", "lock-audit.json"):
        (folder / report).unlink(missing_ok=True)  # of an earlier run, which had a hazard
        audit += ["-o", str(folder / report)]
    audit += ["--accept", options.triage_accept] if options.triage_accept else []
    audit += ["--redact"] if options.triage_redact else []
    again = [sys.executable, *sys.orig_argv[1:]]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "triage", *audit, "--", *again])
