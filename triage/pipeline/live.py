"""Live processes and cores -> Diagnosis."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from triage import catalogue as catalogues
from triage.analysis import Analysis, analyse
from triage.analysis.actors import Actor, Motion
from triage.errors import TriageError
from triage.model import LONG_WAIT, Diagnosis
from triage.parse.compare import merged
from triage.pipeline.diagnose import diagnose, diagnosis_of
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
    chosen = debuggers.chosen(debugger)
    first = live.capture(found, chosen, known, stop, progress)
    analysis = analyse(first, known)
    if undecided := _undecided(analysis):
        progress("Watching whether the waiting threads move")
        seconds = LONG_WAIT - min(actor.since or 0 for actor in undecided)
        watch = live.Watch(frozenset(actor.thread.tid or 0 for actor in undecided), seconds)
        with suppress(TriageError):  # it has ended meanwhile, so the first look is all there is
            later = live.capture(found, chosen, known, stop, progress, watch)
            alive = {process.pid for process in later.processes}
            earlier = (process for process in first.processes if process.pid in alive)
            both = merged([*earlier, *later.processes])
            analysis = analyse(replace(later, processes=both), known)
    return diagnosis_of(analysis)


def _undecided(analysis: Analysis) -> list[Actor]:
    """The waiters that a longer look might yet see move."""
    doubts = [each for each in analysis.outcomes if not each.harmless]
    actors = (actor for each in doubts for actor in (*each.actors, *each.queued))
    young = (a for a in actors if a.motion is not Motion.MOVED and (a.since or 0) < LONG_WAIT)
    return list(young) if analysis.verdict == "inconclusive" else []


def diagnose_core(
    core: Path, executable: Path | None, debugger: str, catalogue: Sequence[Path]
) -> Diagnosis:
    require_linux(f"lldb --core {core} --batch -o 'bt all' | triage")
    from triage.capture import corefile, debuggers

    known = catalogues.load(catalogue)
    return diagnose(corefile.read_core(core, executable, debuggers.chosen(debugger), known), known)
