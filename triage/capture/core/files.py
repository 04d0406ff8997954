"""Finds the files that a core's process had loaded, and their debug files."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from triage.capture.elf.builds import FIRST_PAGE, build_id, is_same_build
from triage.capture.elf.symbol_table import has_code, section_size
from triage.capture.linux.target_files import real_path_within
from triage.errors import TriageError
from triage.names import base_name

_MOST_LISTED, _DOWNLOAD_SECONDS = 30, 300


class Search(NamedTuple):
    """Where the user has said to look."""

    executable: Path | None = None
    sysroot: Path | None = None
    debug_dirs: Sequence[Path] = ()
    may_download: bool = False

    def check(self) -> None:
        if self.executable and not self.executable.is_file():
            raise TriageError(f"--exe {self.executable} is not a file.")
        if self.sysroot and not self.sysroot.is_dir():
            raise TriageError(
                f"--sysroot {self.sysroot} is not a folder. To unpack an image: docker export "
                '"$(docker create IMAGE)" | tar -x -C FOLDER'
            )
        for folder in (each for each in self.debug_dirs if not each.is_dir()):
            raise TriageError(f"--debug-dir {folder} is not a folder.")


class CoreFiles:
    def __init__(self, search: Search, executable: str, first_pages: Mapping[str, bytes]) -> None:
        """`first_pages` has those that the core kept. They say which build is wanted."""
        self._search, self._executable, self._first_pages = search, executable, first_pages
        self.missing: dict[str, str | None] = {}  # with the file of another build, if one was found
        self.located, self.debug_file = cache(self._locate), cache(self._find_debug_file)

    def warnings(self) -> list[str]:
        """Only the files that were needed count."""
        lines = [self._lack(*pair) for pair in self.missing.items()]
        more = [f"{len(lines) - _MOST_LISTED} more files are missing."] * bool(lines[_MOST_LISTED:])
        advice = (
            "Name the image that the core comes from with --sysroot, or the program with --exe."
        )
        return [*lines[:_MOST_LISTED], *more, *[advice] * bool(lines and not self._search.sysroot)]

    def _lack(self, path: str, other: str | None) -> str:
        digits = build_id(self._first_pages.get(path, b""))
        wanted = f", with the build id {digits}" if digits else ""
        if other is None:
            return f"The file {path} is missing{wanted}."
        return (
            f"{other} is not the build that the core was made of, so its frames have no names. "
            f"The file that is wanted is the {base_name(path)} that ran{wanted}."
        )

    def _locate(self, path: str) -> str | None:
        loaded, other = self._first_pages.get(path, b""), None
        is_elf = loaded.startswith(b"\x7fELF")
        for candidate in filter(_is_file, self._candidates(path, build_id(loaded))):
            if not is_elf or (is_same_build(candidate, loaded) and has_code(candidate)):
                return candidate
            other = other or (None if is_same_build(candidate, loaded) else candidate)
        if is_elf or path == self._executable:
            self.missing[path] = other
        return None

    def _candidates(self, path: str, digits: str | None) -> Iterator[str]:
        search, name = self._search, path.removesuffix(" (deleted)")
        if search.executable and path == self._executable:
            yield str(search.executable.resolve())
        if not name.startswith("/"):
            return
        if search.sysroot:
            # A core that was taken from outside a chroot has that folder before each path.
            parts = name.split("/")
            for skipped in range(1, len(parts) if digits else 2):
                yield real_path_within(search.sysroot, "/".join(parts[skipped:]))
        if digits or not search.sysroot:
            yield name
        if digits:
            yield from self._by_build_id.get(digits, ())
            yield self._downloaded("executable", digits)

    def _find_debug_file(self, digits: str) -> str | None:
        usual = f".build-id/{digits[:2]}/{digits[2:]}.debug"
        root = self._search.sysroot
        in_image = [real_path_within(root, f"usr/lib/debug/{usual}")] if root else []
        candidates = filter(_is_file, [*self._by_build_id.get(digits, ()), *in_image])
        best = max(candidates, key=lambda path: section_size(path, ".debug_info"), default=None)
        return best or self._downloaded("debuginfo", digits) or None

    @cached_property
    def _by_build_id(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for folder in self._search.debug_dirs:
            for path in filter(_is_file, map(str, folder.absolute().rglob("*"))):
                with suppress(OSError), Path(path).open("rb") as file:
                    if digits := build_id(file.read(FIRST_PAGE)):
                        found.setdefault(digits, []).append(path)
        return found

    def _downloaded(self, kind: str, digits: str) -> str:
        """elfutils' client has the cache, and goes by the user's own settings."""
        if not self._search.may_download or not (client := shutil.which("debuginfod-find")):
            return ""
        with suppress(OSError, subprocess.SubprocessError):
            command = [client, kind, digits]
            done = subprocess.run(
                command, capture_output=True, timeout=_DOWNLOAD_SECONDS, check=True
            )
            return os.fsdecode(done.stdout).strip()
        return ""


def _is_file(path: str) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - it never raises
