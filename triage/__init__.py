"""Names the deadlock in a backtrace. `analyze(text)` returns a `Diagnosis`."""

import importlib
from typing import TYPE_CHECKING, Any

from triage.errors import TriageError
from triage.version import __version__

if TYPE_CHECKING:
    from triage.model.diagnosis import Diagnosis, Finding, ThreadRef
    from triage.model.snapshot import Frame, Process, Thread
    from triage.pipeline.dumps import analyze

__all__ = [
    "Diagnosis",
    "Finding",
    "Frame",
    "Process",
    "Thread",
    "ThreadRef",
    "TriageError",
    "__version__",
    "analyze",
]
_HOMES = {
    **dict.fromkeys(("Diagnosis", "Finding", "ThreadRef"), "triage.model.diagnosis"),
    **dict.fromkeys(("Frame", "Process", "Thread"), "triage.model.snapshot"),
    "analyze": "triage.pipeline.dumps",
}


def __getattr__(name: str) -> Any:
    # pytest imports this package in every run, for the plugin, so nothing heavy loads until used.
    if name not in _HOMES:
        raise AttributeError(f"module 'triage' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
