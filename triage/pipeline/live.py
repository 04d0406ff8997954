"""Live processes and cores -> Diagnosis. The later stages are loaded while a debugger runs."""

from __future__ import annotations

import dataclasses
import os
import sys
import time
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from triage import catalogue as catalogues
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.parse.threads.compare import merged

if TYPE_CHECKING:
    from triage.analysis import Analysis
    from triage.capture.stacks.debuggers import Debugger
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
    from triage.capture import live
    from triage.capture.linux import obstacles
    from triage.capture.stacks import debuggers

    known = catalogues.load(catalogue)
    if not (found := live.targets(pids, match, children)):
        raise TriageError(obstacles.no_match(match))
    chosen = [
        dataclasses.replace(d, meanwhile=_load_later_stages) for d in debuggers.chosen(debugger)
    ]
    return _diagnosis(analyse_live(found, chosen, known, stop, progress, children))


@cache
def _load_later_stages() -> None:
    from triage.parse.scanner import scan
    from triage.rules import all_rules

    for name in ("pipeline.follow_up", "pipeline.diagnose", "report.terminal"):
        import_module(f"triage.{name}")
    all_rules()
    scan(["#0  0x1 main"], "a frame that loads the readers")


def _diagnosis(analysis: Analysis) -> Diagnosis:
    from triage.pipeline.diagnose import diagnosis_of

    return diagnosis_of(analysis)


def analyse_live(
    pids: Sequence[int],
    chosen: Sequence[Debugger],
    catalogue: Catalogue,
    stop: bool = False,
    progress: Progress = lambda status: None,
    with_outsiders: bool = False,
) -> Analysis:
    """Every command captures through this. While the answer is open, it captures once more."""
    from triage.capture import live

    with live.captured(pids, chosen, catalogue, stop, progress) as capture:
        from triage.analysis import analyse
        from triage.pipeline import follow_up

        captured_at = time.monotonic()
        first = follow_up.analysed_with_hints(capture, catalogue)
    undecided = follow_up.undecided(first)
    outsiders = follow_up.outsiders(first) if with_outsiders else []
    if not (undecided or outsiders):
        return first
    progress("Watching whether the waiting threads move")
    watch = follow_up.watch_for(undecided, time.monotonic() - captured_at)
    try:
        with live.captured(pids, chosen, catalogue, stop, progress, watch, outsiders) as capture:
            seconds_apart = time.monotonic() - captured_at
            later = follow_up.analysed_with_hints(capture, catalogue).graph.snapshot
    except TriageError:  # it has ended meanwhile, so the first capture is all there is
        return first
    alive = {process.pid for process in later.processes}
    earlier = [process for process in first.graph.snapshot.processes if process.pid in alive]
    both = merged([*earlier, *later.processes], seconds_apart)
    return analyse(replace(later, processes=both), catalogue)


def diagnose_core(
    core: Path,
    executable: Path | None,
    sysroot: Path | None,
    debug_dirs: Sequence[Path],
    debugger: str,
    catalogue: Sequence[Path],
) -> Diagnosis:
    require_linux(f"lldb --core {core} --batch -o 'bt all' | triage")
    from triage.capture.core.files import Search
    from triage.capture.core.reader import opened_core
    from triage.capture.stacks import debuggers
    from triage.pipeline.follow_up import analysed_with_hints

    known = catalogues.load(catalogue)
    search = Search(executable, sysroot, debug_dirs, bool(os.environ.get("DEBUGINFOD_URLS")))
    with opened_core(core, search, debuggers.chosen(debugger), known) as capture:
        return _diagnosis(analysed_with_hints(capture, known))
