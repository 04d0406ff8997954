"""Live processes and cores -> Diagnosis."""

import sys
from collections.abc import Sequence
from pathlib import Path

from triage import catalogue as catalogues
from triage.errors import TriageError
from triage.model import Diagnosis
from triage.pipeline.diagnose import diagnose
from triage.pipeline.inputs import Progress


def require_linux(instead: str) -> None:
    if sys.platform != "linux":
        raise TriageError(f"This command needs Linux. Here, run: {instead}")


def diagnose_processes(
    pids: Sequence[int],
    match: str | None,
    children: bool,
    debugger: str,
    stop: bool,
    catalogue: Sequence[Path],
    progress: Progress,
) -> Diagnosis:
    require_linux(f"lldb -p {pids[0] if pids else 'PID'} --batch -o 'bt all' | triage")
    from triage.capture import debuggers, live

    known = catalogues.load(catalogue)
    if not (found := live.targets(pids, match, children)):
        raise TriageError(f"No process matches {match!r}. List them with: pgrep -af NAME")
    return diagnose(live.capture(found, debuggers.chosen(debugger), known, stop, progress), known)


def diagnose_core(
    core: Path, executable: Path | None, debugger: str, catalogue: Sequence[Path]
) -> Diagnosis:
    require_linux(f"lldb --core {core} --batch -o 'bt all' | triage")
    from triage.capture import corefile, debuggers

    known = catalogues.load(catalogue)
    return diagnose(corefile.read_core(core, executable, debuggers.chosen(debugger), known), known)
