"""Python frames and the GIL's holder, from pystack.

Where it can, it runs as a process of its own, so that its faults are not ours.
"""

import faulthandler
import json
import logging
import subprocess
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from triage.model import Frame

_DEADLINE = 15


class PythonThread(NamedTuple):
    holds_gil: bool
    runs: "list[list[Frame]]"  # innermost first; each run belongs to one native evaluator frame


def start(*target: str) -> subprocess.Popen[bytes]:
    """`target` is a pid, or a core and its executable."""
    return subprocess.Popen(
        [sys.executable, "-P", __file__, *target],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
    )  # fmt: skip


def collect(reader: subprocess.Popen[bytes]) -> dict[int, PythonThread] | None:
    """By the thread ids that the target sees. None if they could not be read."""
    with reader:
        try:
            return _threads(json.loads(reader.communicate(timeout=_DEADLINE)[0]))
        except (subprocess.TimeoutExpired, ValueError):
            return None
        finally:
            reader.kill()


def read_here(pid: int) -> dict[int, PythonThread] | None:
    """In this process, for where no other may read the target. Only exiting can interrupt it."""
    logging.disable()
    faulthandler.dump_traceback_later(_DEADLINE, exit=True)
    try:
        return _threads(_read_twice([str(pid)]))
    except Exception:
        return None
    finally:
        faulthandler.cancel_dump_traceback_later()


def _threads(rows: list[Any]) -> dict[int, PythonThread]:
    from triage.model import Frame

    threads: dict[int, PythonThread] = {}
    for tid, holds_gil, runs in rows:
        frames = [
            [Frame(name, file=file, line=line, python=True) for name, file, line in run]
            for run in runs
        ]
        # A thread has two states if it entered Python twice.
        known = threads.get(tid, PythonThread(False, []))
        threads[tid] = PythonThread(holds_gil or known.holds_gil, known.runs + frames)
    return threads


def _read(target: list[str]) -> list[Any]:
    from pystack import engine

    if len(target) == 1:
        threads = engine.get_process_threads(int(target[0]), stop_process=False)
    else:
        threads = engine.get_process_threads_for_core(
            target[0], target[1], native_mode=engine.NativeReportingMode.OFF
        )
    rows = []
    for thread in threads:
        runs: list[list[Any]] = []
        for frame in thread.all_frames:
            if frame.is_entry or not runs:
                runs.append([])
            if not frame.is_shim:
                runs[-1].insert(
                    0, (frame.code.scope, frame.code.filename, frame.code.location.lineno or None)
                )
        rows.append((thread.tid, thread.holds_the_gil > 0, [run for run in reversed(runs) if run]))
    return rows


def _read_twice(target: list[str]) -> list[Any]:
    try:
        return _read(target)
    except Exception:  # a busy process can change under the read, which seldom happens twice
        return _read(target)


if __name__ == "__main__":
    json.dump(_read_twice(sys.argv[1:]), sys.stdout)
