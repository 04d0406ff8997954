"""Names the deadlock in a backtrace. `analyze(text)` returns a `Diagnosis`."""

import importlib
from typing import TYPE_CHECKING, Any

from triage.errors import TriageError
from triage.version import __version__

if TYPE_CHECKING:
    from triage.model import Diagnosis, Finding, Frame, Process, Thread, ThreadRef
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


def __getattr__(name: str) -> Any:
    # pytest imports this package in every run, for the plugin, so nothing heavy loads until used.
    if name not in __all__:
        raise AttributeError(f"module 'triage' has no attribute {name!r}")
    home = "triage.pipeline.dumps" if name == "analyze" else "triage.model"
    return getattr(importlib.import_module(home), name)
