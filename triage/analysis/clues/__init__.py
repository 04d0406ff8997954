"""Evidence on who can release a resource. Each source is a file, and none decides anything."""

from importlib import import_module

from triage.analysis.clues import audit
from triage.analysis.clues.clue import Clue
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource

# Between clues of equal basis and strength on one actor, the earlier source gives the reason.
_NAMES = (
    # These can give facts.
    "object_holders", "runners", "memory", "library_locks", "lock_sites", "initialisers", "gil",
    "peers", "file_locks", "databases", "pools", "requests",
    # These only guess, but for an object that no other code has.
    "reach", "with_blocks", "reentry", "same_code", "pointers", "sockets", "fork", "shutdown",
    "joins", "workers", "position", "anyone",
)  # fmt: skip
_SOURCES = [import_module(f"{__name__}.{name}") for name in _NAMES]
_OF_ONE_ACTOR = _SOURCES[: _NAMES.index("position")]


def clues_on(resource: Resource, process: IndexedProcess) -> list[Clue]:
    if process.facts.origin == "audit":
        return list(audit.clues(resource, process))
    # A join that names its thread has no use for guesses that are about everyone.
    sources = (
        _OF_ONE_ACTOR if resource.kind == "join" and process.join_target(resource) else _SOURCES
    )
    return [clue for source in sources for clue in source.clues(resource, process)]
