"""The source files of a process, as far as they can be the ones that its code was made from."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from triage.names import base_name, listed
from triage.sourcefile import source_lines

_NO_FILE = Path(os.devnull)
_BUILD_SLACK = 2.0  # seconds; an archive or a copy may round the times of its files
_MOST_NAMED = 3


class SourceFiles:
    """Check each frame before asking for its path. A file that fails is withheld from then on."""

    def __init__(self, locate: Callable[[str], Path], started_at: float) -> None:
        self._locate, self._started_at = cache(locate), started_at
        self._changed_at = cache(_changed_at)
        self._withheld: dict[str, None] = {}

    def check_native(self, file: str, binary: str) -> None:
        built_at = self._changed_at(Path(binary))
        if self._changed_at(self._locate(file)) > built_at + _BUILD_SLACK:
            self._withheld[file] = None

    def check_python(self, file: str, fits: Callable[[list[str]], bool]) -> None:
        """A file that is newer than the process may still have been imported since."""
        path = self._locate(file)
        if self._changed_at(path) > self._started_at and not fits(source_lines(path)):
            self._withheld[file] = None

    def path(self, file: str) -> Path:
        return _NO_FILE if file in self._withheld else self._locate(file)

    def warnings(self) -> list[str]:
        if not (names := [base_name(file) for file in self._withheld]):
            return []
        return [
            f"No lines of {listed(names[:_MOST_NAMED])} were read: the source has changed since "
            "the program was built or started. --source DIR shows those of the right version."
        ]


def _changed_at(path: Path) -> float:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return os.fstat(file.fileno()).st_mtime
    return 0
