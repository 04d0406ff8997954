"""How long each thread has not run, from the scheduler's own records."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress

from triage.capture.linux import procfs

_LAST_RAN = re.compile(r"^se\.exec_start\s*:\s*([\d.]+)", re.M)  # milliseconds


def seconds_asleep(pid: int, tids: Iterable[int]) -> dict[int, float]:
    """The kernel may not say. A signal or a stop, ours too, starts the count again."""
    last_runs = {
        tid: (procfs.last_processor(pid, tid), last)
        for tid in tids
        if (last := _last_ran(f"/proc/{pid}/task/{tid}"))
    }
    now = _clocks({cpu for cpu, _ in last_runs.values() if cpu is not None})
    return {
        tid: round(max(0.0, now[cpu] - last), 2)
        for tid, (cpu, last) in last_runs.items()
        if cpu in now
    }


def _last_ran(folder: str) -> float | None:
    found = _LAST_RAN.search(procfs.text(f"{folder}/sched"))
    return float(found[1]) / 1000 if found else None


def _clocks(cpus: set[int]) -> dict[int | None, float]:
    """Each processor's clock leaves out the time stolen from it, so we visit each to read it."""
    allowed = os.sched_getaffinity(0)
    clocks: dict[int | None, float] = {}
    try:
        for cpu in cpus:
            with suppress(OSError):
                os.sched_setaffinity(0, {cpu})
                os.sched_yield()
                if now := _last_ran("/proc/thread-self"):
                    clocks[cpu] = now
    finally:
        with suppress(OSError):
            os.sched_setaffinity(0, allowed)
    return clocks
