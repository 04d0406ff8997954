"""Adds hints to a capture. The pipeline says which kinds are needed, and for which threads."""

from collections import Counter
from collections.abc import Collection

from msgspec.structs import replace

from triage.capture.opened import Capture, OpenProcess
from triage.catalogue import Catalogue
from triage.hints.budget import Budget
from triage.hints.poll_loops import with_poll_loops
from triage.hints.python_source import Sources
from triage.hints.python_waits import WaitHints
from triage.hints.with_blocks import with_entered_blocks
from triage.model.snapshot import Process, Snapshot


class Hinter:
    def __init__(self, capture: Capture, catalogue: Catalogue) -> None:
        self._catalogue, self._budget = catalogue, Budget()
        self._opened = capture.processes
        self._sources = [Sources(each.source_path) for each in capture.processes]

    def with_wait_hints(self, snapshot: Snapshot) -> Snapshot:
        """Reads the source around the line of each actor that sleeps, spins or waits."""
        processes = []
        for process, opened, sources in self._each(snapshot):
            process = with_poll_loops(process, opened.source_path)
            if (python := opened.python) and (sample := python.last_sample):
                process = WaitHints(sample.view, sources).added_to(process, sample, self._budget)
            processes.append(process)
        return self._with(snapshot, processes)

    def with_reach(self, snapshot: Snapshot, pids: Collection[int | None]) -> Snapshot:
        """Follows the references of each actor of these processes, to see who could end a wait."""
        from triage.hints.python_reach import ReachHints, awaited_objects  # seldom needed

        processes, wanted = [], awaited_objects(snapshot.processes)
        for process, opened, sources in self._each(snapshot):
            python = opened.python if process.pid in pids else None
            if python and self._budget.has_time():
                python.take_sample()  # the actors that run have left the last one behind
            if python and (sample := python.last_sample):
                hints = ReachHints(sample.view, sources, sample, self._budget)
                process = hints.added_to(process, wanted)
            processes.append(process)
        return self._with(snapshot, processes)

    def with_lock_sites(self, snapshot: Snapshot, tids: Collection[int]) -> Snapshot:
        """Finds the frames and the lines where these threads took their locks."""
        from triage.hints.lock_sites import LockSites  # slow to load

        processes, asked = [], Counter[object]()
        for process, opened, _ in self._each(snapshot):
            sites = LockSites(opened, self._catalogue, self._budget)
            process = sites.added_to(process, tids, asked)
            if not (opened.python and opened.python.last_sample):
                process = with_entered_blocks(process, opened.source_path)
            processes.append(process)
        return self._with(snapshot, processes)

    def with_branches(self, snapshot: Snapshot) -> Snapshot:
        """Looks for the statement by which ranks have come to different collectives."""
        from triage.hints.rank_branches import with_branches  # seldom needed

        each = self._each(snapshot)
        return self._with(snapshot, [with_branches(p, opened.source_path) for p, opened, _ in each])

    def _each(self, snapshot: Snapshot) -> list[tuple[Process, OpenProcess, Sources]]:
        return list(zip(snapshot.processes, self._opened, self._sources, strict=True))

    def _with(self, snapshot: Snapshot, processes: list[Process]) -> Snapshot:
        warnings = dict.fromkeys(snapshot.warnings)
        if self._budget.ran_out:
            warnings["The search of the source and of Python's references ran out of time."] = None
        return replace(snapshot, processes=tuple(processes), warnings=tuple(warnings))
