"""Whose code a frame is: the user's own, or a library's that the user only installs."""

import re
import sys
from typing import NamedTuple

from triage.analysis.actors import Actor
from triage.model.snapshot import Process
from triage.names import installed_at, module_name, shorten

_SHARED_LIBRARY = re.compile(r"(?:/usr)?/lib(?:64)?/.*\.so\b|.*conda.*/lib/.*\.so\b")
_STANDARD_FOLDER = re.compile(r"/lib(?:64)?/python[23]|<frozen ")
_TOOLS_OWN = ("pybind11::detail::", "nanobind::detail::")  # compiled into each extension


class Library(NamedTuple):
    name: str
    version: str | None = None

    def __str__(self) -> str:
        return shorten(f"{self.name} {self.version}" if self.version else self.name, 70)

    @property
    def is_python(self) -> bool:
        return self.name == "Python"


def library_of(actor: Actor, index: int, process: Process) -> Library | None:
    """Returns None for the user's code, and where nothing shows whose it is."""
    frame, meaning = actor.frames[index], actor.stack.meanings[index]
    path = (frame.file if frame.python else frame.module) or ""
    python = Library("Python", process.python_version)
    if installed := installed_at(path):
        known = (each for each in process.packages if each.top_level == installed[1])
        package = next((Library(each.name, each.version) for each in known), Library(installed[1]))
        if f"/{installed[1]}.libs/" in path:  # where auditwheel puts the libraries that it bundles
            return Library(f"{_library_name(path)}, as bundled in {package}")
        return package
    if frame.python and meaning.runtime:
        # py-spy leaves out the folder that a package is installed in.
        top_level = path.partition("/")[0].removesuffix(".py")
        is_package = "/" in path and top_level and top_level not in sys.stdlib_module_names
        return Library(top_level) if is_package and not _STANDARD_FOLDER.search(path) else python
    if (
        not frame.binding
        and "glue" not in meaning.roles
        and (frame.function or "").startswith(_TOOLS_OWN)
    ):
        return Library((frame.function or "").partition("::")[0])
    if "interpreter" in meaning.roles:
        return python
    if not frame.python and _SHARED_LIBRARY.match(path):
        return Library(_library_name(path))
    return None


def _library_name(path: str) -> str:
    return module_name(path).partition(".so")[0]
