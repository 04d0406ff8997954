"""A pid or a core -> Snapshot. Linux only; nothing here writes to the target."""

from collections.abc import Callable, Collection

from triage.model.snapshot import Snapshot

# Gives the ids of the threads whose locks are worth reading.
Concerned = Callable[[Snapshot], Collection[int]]
