"""Live processes and cores -> Diagnosis. The later stages are loaded while a debugger runs."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from triage import catalogue as catalogues
from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.diagnosis import Diagnosis
from triage.model.kinds import LOCKS, SOCKETS
from triage.model.snapshot import LONG_WAIT, Snapshot
from triage.parse.threads.compare import merged

if TYPE_CHECKING:
    from triage.analysis import Analysis
    from triage.analysis.actors import Actor
    from triage.capture.stacks.debuggers import Debugger
    from triage.pipeline.inputs import Progress

_MOST_READ, _MOST_OUTSIDERS = 64, 8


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
    from triage.capture.stacks import debuggers

    known = catalogues.load(catalogue)
    if not (found := live.targets(pids, match, children)):
        raise TriageError(f"No process matches {match!r}. List them with: pgrep -af NAME")
    chosen = [
        dataclasses.replace(d, meanwhile=_load_later_stages) for d in debuggers.chosen(debugger)
    ]
    return _diagnosis(analyse_live(found, chosen, known, stop, progress, children))


@cache
def _load_later_stages() -> None:
    from triage.parse.scanner import scan
    from triage.rules import all_rules

    for name in ("pipeline.diagnose", "report.terminal"):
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
    stop: bool = True,
    progress: Progress = lambda status: None,
    with_outsiders: bool = False,
) -> Analysis:
    """Looks a second time, and for longer, while the answer is open."""
    from triage.capture import live

    analyser = Analyser(catalogue)
    first = live.capture(pids, chosen, catalogue, stop, progress, None, analyser.lock_threads)
    analysis = analyser.analysis_of(first)
    undecided, outsiders = _undecided(analysis), _outsiders(analysis) if with_outsiders else []
    if undecided or outsiders:
        progress("Watching whether the waiting threads move")
        seconds = LONG_WAIT - min((actor.since or 0 for actor in undecided), default=LONG_WAIT)
        watch = live.Watch(frozenset(actor.thread.tid for actor in undecided), seconds)
        with suppress(TriageError):  # it has ended meanwhile, so the first look is all there is
            later = live.capture(
                pids, chosen, catalogue, stop, progress, watch, analyser.lock_threads, outsiders
            )
            alive = {process.pid for process in later.processes}
            earlier = (process for process in first.processes if process.pid in alive)
            both = merged([*earlier, *later.processes])
            analysis = analyser.analysis_of(replace(later, processes=both))
    return analysis


class Analyser:
    """A capture asks whose locks to read. If there are none, that analysis is the final one."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._last: Analysis | None = None

    def lock_threads(self, snapshot: Snapshot) -> set[int]:
        return _lock_threads(self.analysis_of(snapshot))

    def analysis_of(self, snapshot: Snapshot) -> Analysis:
        from triage.analysis import analyse

        if self._last is None or self._last.graph.snapshot is not snapshot:
            self._last = analyse(snapshot, self._catalogue)
        return self._last


def _lock_threads(analysis: Analysis) -> set[int]:
    """Where a finding or a lead is about a lock, the threads that could have a part in it."""
    told = [each for each in analysis.outcomes if each.severity]
    kinds = {actor.kind for each in told for actor in (*each.actors, *each.queued)}
    if kinds.isdisjoint({*LOCKS, "spin", "futex"}):
        return set()
    blamed = [actor for each in told for actor in each.actors]
    scenes = analysis.graph.scenes
    # Threads with one stack may hold different locks, so they count too, as far as there is room.
    others = [*(a for s in scenes for a in s.rivals), *(a for s in scenes for a in s.actors)]
    actors = dict.fromkeys(a for a in (*blamed, *others) if a.stack.native)
    return {actor.thread.tid or 0 for actor in list(actors)[:_MOST_READ]}


def _outsiders(analysis: Analysis) -> list[int]:
    """The processes beyond those captured that have a lock or a socket that a lead is about."""
    leads = (each.actors[0] for each in analysis.outcomes if each.severity == "stall")
    readings = (a.thread.reading for a in leads if a.kind in LOCKS or a.kind in SOCKETS)
    peers = dict.fromkeys(pid for reading in readings if reading for pid in reading.peers)
    seen = {os.getpid(), *(process.pid for process in analysis.graph.snapshot.processes)}
    return [pid for pid in peers if pid not in seen][:_MOST_OUTSIDERS]


def _undecided(analysis: Analysis) -> list[Actor]:
    """The waiters that a longer look might yet see move."""
    from triage.analysis.actors import Motion

    doubts = [each for each in analysis.outcomes if not each.harmless]
    actors = (actor for each in doubts for actor in (*each.actors, *each.queued))
    young = (a for a in actors if a.motion is not Motion.MOVED and (a.since or 0) < LONG_WAIT)
    return list(young) if analysis.verdict == "inconclusive" else []


def diagnose_core(
    core: Path, executable: Path | None, debugger: str, catalogue: Sequence[Path]
) -> Diagnosis:
    require_linux(f"lldb --core {core} --batch -o 'bt all' | triage")
    from triage.capture import corefile
    from triage.capture.stacks import debuggers

    known = catalogues.load(catalogue)
    chosen, analyser = debuggers.chosen(debugger), Analyser(known)
    snapshot = corefile.read_core(core, executable, chosen, known, analyser.lock_threads)
    return _diagnosis(analyser.analysis_of(snapshot))
