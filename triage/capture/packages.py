"""The names and versions of the installed packages whose code is on a process's stacks."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from triage.model.snapshot import Package, Process
from triage.names import installed_at
from triage.sourcefile import source_lines

_METADATA = re.compile(
    r"(?P<name>[\w.]{1,60})-(?P<version>\d[\w.+!]{0,40}?)(?:-py[\d.]+)?\.(?:dist|egg)-info"
)


def with_packages(process: Process, path_of: Callable[[str], Path]) -> Process:
    frames = (frame for thread in process.threads for frame in thread.frames)
    files = {frame.file if frame.python else frame.module for frame in frames}
    places = sorted(set(filter(None, map(installed_at, files))))
    found = (_package(folder, top_level, path_of) for folder, top_level in places)
    return replace(process, packages=tuple(filter(None, found)))


def _package(folder: str, top_level: str, path_of: Callable[[str], Path]) -> Package | None:
    """Most are named as their folder is. The others list it in their metadata."""
    installed: list[re.Match[str]] = []
    with suppress(OSError):
        installed += filter(None, (_METADATA.fullmatch(e.name) for e in path_of(folder).iterdir()))
    owners = [each for each in installed if each["name"].lower() == top_level.lower()]
    owners = owners or [e for e in installed if _lists(f"{folder}/{e[0]}", top_level, path_of)]
    if len(owners) != 1:  # a namespace package has several
        return None
    return Package(top_level, owners[0]["name"].replace("_", "-"), owners[0]["version"])


def _lists(metadata: str, top_level: str, path_of: Callable[[str], Path]) -> bool:
    if names := source_lines(path_of(f"{metadata}/top_level.txt")):
        return top_level in names
    files = source_lines(path_of(f"{metadata}/RECORD"))
    return any(file.startswith((f"{top_level}/", f"{top_level}.")) for file in files)
