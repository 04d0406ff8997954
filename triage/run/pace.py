"""Spaces out a check so that it takes no more than its share of a core."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

USUAL_AFTER = 20  # seconds before a stay is reported; gunicorn kills a worker after 30


class Pace:
    def __init__(self, share: float, shortest: float) -> None:
        self._share, self._shortest = share, shortest
        self.due = time.monotonic()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    @contextmanager
    def checking(self, longest: float = float("inf")) -> Iterator[None]:
        began = _processor_time()
        try:
            yield
        finally:
            rest = (_processor_time() - began) / self._share
            self.due = time.monotonic() + max(self._shortest, min(rest, longest))


def _processor_time() -> float:
    """A debugger's counts too."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system
