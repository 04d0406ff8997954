"""A capture while its processes are still open, so that hints can be sought in them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from triage.model.snapshot import Snapshot

if TYPE_CHECKING:  # these load while a capture waits between its two readings
    from triage.capture.elf.image import Task
    from triage.capture.python.reader import PythonReader
    from triage.capture.stacks.unwind import Unwinder


@dataclass(frozen=True)
class OpenProcess:
    source_path: Callable[[str], Path]  # where we can open a file that the process names
    unwinder: Unwinder
    stack_copies: Mapping[int, Task]  # by thread id
    python: PythonReader | None


@dataclass(frozen=True)
class Capture:
    snapshot: Snapshot
    processes: Sequence[OpenProcess]  # in the order of the snapshot's
