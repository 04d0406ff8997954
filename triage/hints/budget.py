"""The time limit on hints."""

import time

_SECONDS = 2.0  # of our own processor time, so that a loaded machine gets the same hints


class Budget:
    """Shared by all processes of a capture. What it does not stretch to stays unknown."""

    def __init__(self) -> None:
        self._ends = time.process_time() + _SECONDS
        self.ran_out = False

    def has_time(self) -> bool:
        self.ran_out |= time.process_time() > self._ends
        return not self.ran_out
