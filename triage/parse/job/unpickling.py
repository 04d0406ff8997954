"""Reads pickled flight recorders, which are untrusted.

Nothing in a pickle runs, since no class can be looked up. Plain data can still ask for any amount
of memory, take for ever to hash, or overflow the stack, so a process of its own does the reading.
"""

import faulthandler
import gc
import io
import os
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import NoReturn

from triage.errors import TriageError
from triage.parse.job.recorder_file import NoRecordingError, recording_in
from triage.parse.job.recording import Recording
from triage.parse.limits import LARGEST_RECORDING

_MOST_MEMORY, _MOST_SECONDS = 1 << 30, 10


class Unpickler:
    """Starts its process for the first file, and keeps it until it is closed."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, initializer=_limit_memory)

    def recording_in(self, data: bytes, name: str) -> Recording:
        if len(data) > LARGEST_RECORDING:
            raise TriageError(
                f"{name} is over the size limit of {LARGEST_RECORDING >> 20} MiB for a pickle."
            )
        try:
            return self._pool.submit(_read, data, name).result()
        except (BrokenProcessPool, MemoryError) as error:
            raise TriageError(
                f"{name} is a pickle that cannot be read within the limits of "
                f"{_MOST_MEMORY >> 30} GiB and {_MOST_SECONDS} s, so it is no flight recorder."
            ) from error

    def close(self) -> None:
        self._pool.shutdown()


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise NoRecordingError


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource
        from pathlib import Path

        pages = int(Path("/proc/self/statm").read_text().split()[0])
        limit = pages * resource.getpagesize() + _MOST_MEMORY
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or soft > limit:
            resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.disable()
    gc.disable()  # the collector would go through every entry several times


def _read(data: bytes, name: str) -> Recording:
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        # This timer needs no GIL, which a hash that never ends would keep.
        faulthandler.dump_traceback_later(_MOST_SECONDS, exit=True, file=nowhere)
        try:
            return recording_in(_unpickled(data, name), name)
        finally:
            faulthandler.cancel_dump_traceback_later()


def _unpickled(data: bytes, name: str) -> object:
    try:
        # Only a buffered file lets the unpickler read ahead, which is twice as fast.
        return _PlainData(io.BufferedReader(io.BytesIO(data), len(data))).load()
    except NoRecordingError:
        raise NoRecordingError(f"{name} is a pickle of objects, which are never loaded") from None
    except MemoryError:
        raise
    except Exception as error:  # pickle's documentation sets no limit to what damage raises
        raise TriageError(
            f"{name} is a truncated or damaged pickle ({type(error).__name__})."
        ) from None
