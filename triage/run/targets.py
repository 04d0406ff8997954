"""The processes that `triage watch` follows."""

import os
from collections.abc import Sequence

from triage.capture import live
from triage.capture.linux import obstacles, procfs
from triage.errors import TriageError


class Targets:
    def __init__(self, pids: Sequence[int], match: str | None) -> None:
        self._match = match
        self._started = _start_times(live.targets(pids, match, children=True))
        if not self._started:
            raise TriageError(obstacles.no_match(match))

    def __call__(self) -> list[int]:
        """Those so far that still run, also as orphans; their children; and any new match."""
        alive = [pid for pid, at in self._started.items() if procfs.start_time(pid) == at]
        alive += [] if self._match is None else live.matching(self._match)
        self._started = _start_times(procfs.with_descendants(alive))
        return list(self._started)

    @property
    def have_ended(self) -> bool:
        return not self._started


def _start_times(pids: Sequence[int]) -> dict[int, int]:
    """A pid alone could come to be another process's."""
    ours = set(procfs.with_descendants([os.getpid()]))
    return {p: procfs.start_time(p) for p in pids if p not in ours and procfs.is_alive(p)}
