"""What a frame means. The knowledge is in the TOML files beside this one."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from triage.catalogue.entries import Entry, Globs, Role, read_entries
from triage.model import Frame, WaitKind
from triage.names import bare_name, base_name

__all__ = ["Catalogue", "Meaning", "Role", "load"]


@dataclass(frozen=True, slots=True)
class Meaning:
    """All that the entries matching one frame say; see `Entry`."""

    runtime: bool = False
    roles: frozenset[Role] = frozenset()
    waits: WaitKind | None = None
    sleeps: bool = False
    timed: bool = False
    address: tuple[str, ...] = ()
    takes: str | None = None
    holds: str | None = None
    collective: str | None = None
    label: str | None = None


class Catalogue:
    def __init__(self, entries: list[Entry], messages: dict[str, Role]) -> None:
        self.messages = messages
        self._entries = [
            (
                entry,
                Globs(map(bare_name, entry.match)) if entry.match else None,
                Globs(entry.module) if entry.module else None,
                Globs(f"*/{glob}" for glob in paths)
                if (paths := entry.python or entry.file)
                else None,
            )
            for entry in entries
        ]
        self._reentrant = {e.holds for e in entries if e.holds and "reentrant" in e.roles}
        self._meanings: dict[object, Meaning] = {}
        self._shared: dict[Meaning, Meaning] = {}

    def meaning(self, frame: Frame) -> Meaning:
        key = frame.function, frame.module, frame.file, frame.python
        if key not in self._meanings:
            meaning = _merged(self._matching(frame))
            self._meanings[key] = self._shared.setdefault(meaning, meaning)
        return self._meanings[key]

    def is_reentrant(self, lock: str | None) -> bool:
        return lock in self._reentrant

    def _matching(self, frame: Frame) -> Iterable[Entry]:
        name = bare_name(frame.function or "")
        if frame.python:
            name = (frame.function or "").rpartition(".")[2].lstrip("_")
        module = base_name(frame.module or "")
        path = "/" + (frame.file or "")
        for entry, names, modules, paths in self._entries:
            if (
                bool(entry.python) == frame.python
                and (names is None or names.match(name))
                and (modules is None or modules.match(module))
                and (paths is None or paths.match(path))
            ):
                yield entry


def load(extra: Iterable[Path] = ()) -> Catalogue:
    """The built-in catalogue, then a user's files, whose entries win."""
    return _load(tuple(extra)) if extra else _built_in()


@cache
def _built_in() -> Catalogue:
    return _load(())


def _load(extra: tuple[Path, ...]) -> Catalogue:
    # Naming conventions are guesses, so they come first and anything else overrides them.
    own = sorted(Path(__file__).parent.glob("*.toml"), key=lambda p: (p.stem != "conventions", p))
    files = [read_entries(path) for path in (*own, *extra)]
    return Catalogue(
        [entry for file in files for entry in file.frames],
        {message.text: message.role for file in files for message in file.messages},
    )


def _merged(matching: Iterable[Entry]) -> Meaning:
    entries = list(matching)[::-1]
    return Meaning(
        runtime=any(entry.runtime for entry in entries),
        roles=frozenset(role for entry in entries for role in entry.roles),
        waits=next((entry.waits for entry in entries if entry.waits), None),
        sleeps=any(entry.sleeps for entry in entries),
        timed=any(entry.timed for entry in entries),
        address=next((entry.address for entry in entries if entry.address), ()),
        takes=next((entry.takes for entry in entries if entry.takes), None),
        holds=next((entry.holds for entry in entries if entry.holds), None),
        collective=next((entry.collective for entry in entries if entry.collective), None),
        label=next((entry.label for entry in entries if entry.label), None),
    )
