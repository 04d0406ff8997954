"""Evidence on who can release a resource. Each source is a file, and none decides anything."""

from importlib import import_module

from triage.analysis.clues.clue import Clue
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource

# Between clues of equal strength on one actor, the earlier source gives the reason.
_NAMES = (
    "object_holders", "runners", "reach",
    "memory", "library_locks", "lock_sites", "with_blocks", "initialisers", "gil", "reentry",
    "same_code", "pointers", "peers", "sockets", "file_locks", "fork", "duties", "position",
    "unseen",
)  # fmt: skip
_SOURCES = [import_module(f"{__name__}.{name}") for name in _NAMES]


def clues_on(resource: Resource, scene: ProcessIndex) -> list[Clue]:
    return [clue for source in _SOURCES for clue in source.clues(resource, scene)]
