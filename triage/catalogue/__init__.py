"""What a frame means. The knowledge is in the TOML files beside this one."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from zlib import crc32

import msgspec

from triage.cache import cache_folder
from triage.catalogue.entries import CatalogueFile, Entry, Globs, Role, read_entries
from triage.model.kinds import WaitKind
from triage.model.snapshot import Frame
from triage.names import bare_name, base_name, name_parts, words_in

__all__ = ["Catalogue", "Meaning", "Role", "load"]

_MOST_MEANINGS = 1 << 13  # more would only fall out of the processor's cache
_PYTHONS_OWN = re.compile(r"/lib(?:64)?/python3\.\d+t?/(?!(?:site|dist)-packages/|test/)")
_IN_LIB_ON_WINDOWS = re.compile(r"\w:/.*/[Ll]ib/(?!test/)(\w+)")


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
    over: WaitKind | None = None


_RUNTIME = Meaning(runtime=True)


class Catalogue:
    def __init__(self, entries: list[Entry], messages: dict[str, Role]) -> None:
        self.messages = messages
        self._entries = entries
        plain = [(i, entry) for i, entry in enumerate(entries) if not entry.python]
        # An entry that goes by the words of a name alone fits every language.
        python = [
            (i, entry)
            for i, entry in enumerate(entries)
            if entry.python or not (entry.match or entry.module or entry.file)
        ]
        self._native, self._python = _Index(plain), _Index(python)
        self._reentrant = {e.holds for e in entries if e.holds and "reentrant" in e.roles}
        self._loaders = {e.holds for e in entries if e.holds and "loader" in e.roles}
        self._meanings: dict[object, Meaning] = {}
        self._words = frozenset(word for e in entries for word in (*e.verbs, *e.nouns))
        self._merged = cache(self._merge)
        self._of_method, self._of_class = cache(self._method_words), cache(self._class_words)

    def meaning(self, frame: Frame) -> Meaning:
        key = frame.function, frame.module, frame.file, frame.python, frame.inlined
        if (meaning := self._meanings.get(key)) is None:
            meaning = self._by_entries(frame)
            if "standard-source" in meaning.roles and not meaning.runtime and _lost_scope(frame):
                meaning = _RUNTIME
            if frame.python and not meaning.runtime and _is_pythons_own(frame.file or ""):
                roles = frozenset(role for role in meaning.roles if not role.startswith("named-"))
                meaning = replace(meaning, runtime=True, roles=roles)
            if len(self._meanings) >= _MOST_MEANINGS:
                self._meanings.clear()
            self._meanings[key] = meaning
        return meaning

    def messages_with(self, role: Role, lines: Iterable[str]) -> list[str]:
        texts = [text for text, its_role in self.messages.items() if its_role == role]
        return [line for line in lines if any(text in line for text in texts)]

    def is_reentrant(self, lock: str | None) -> bool:
        return lock in self._reentrant

    def is_loader_lock(self, lock: str | None) -> bool:
        return lock in self._loaders

    def _by_entries(self, frame: Frame) -> Meaning:
        name, scope, method = name_parts(frame.function or "", frame.python)
        index = self._native
        if frame.python:
            index, name = self._python, name.rpartition(".")[2].lstrip("_")
        by_name, by_place = index.names(name), index.places(frame.module, frame.file)
        return self._merged(by_name, by_place, self._of_method(method), self._of_class(scope))

    def _method_words(self, method: str) -> tuple[frozenset[str], frozenset[str]]:
        """Returns the name's outer words, and all its words, as far as some entry has them."""
        words = words_in(method)
        return self._words.intersection(words[:1] + words[-1:]), self._words.intersection(words)

    def _class_words(self, scope: str) -> frozenset[str]:
        innermost = scope.rpartition("::")[2].rpartition(".")[2]
        return self._words.intersection(words_in(innermost) if innermost[:1].isupper() else ())

    def _merge(
        self,
        by_name: frozenset[int],
        by_place: frozenset[int],
        of_method: tuple[frozenset[str], frozenset[str]],
        of_class: frozenset[str],
    ) -> Meaning:
        verbs, nouns = of_method[0], of_method[1] | of_class
        entries = (self._entries[number] for number in sorted(by_name & by_place))
        return _merged(
            entry
            for entry in entries
            if not (entry.verbs and verbs.isdisjoint(entry.verbs))
            and not (entry.nouns and nouns.isdisjoint(entry.nouns))
        )


class _Index:
    """Finds, for each of an entry's three conditions, the entries that a text satisfies."""

    def __init__(self, entries: list[tuple[int, Entry]]) -> None:
        self.names = Globs({n: list(map(bare_name, e.match)) for n, e in entries}).matching
        self._modules = cache(
            Globs({n: [m.lower() for m in e.module] for n, e in entries}).matching
        )
        self._paths = Globs({n: [f"*/{p}" for p in e.python or e.file] for n, e in entries})
        self.places = cache(self._places)

    def _places(self, module: str | None, file: str | None) -> frozenset[int]:
        # Windows spells one library's name in upper case, in lower case and in both.
        by_module = self._modules(base_name(module or "").lower())
        return _common(by_module, self._paths.matching("/" + (file or "")))


@cache  # the same object each time, since equal sets are slow to compare
def _common(first: frozenset[int], second: frozenset[int]) -> frozenset[int]:
    return first & second


def load(extra: Iterable[Path] = ()) -> Catalogue:
    """The built-in catalogue, then a user's files, whose entries win."""
    return _load(tuple(extra)) if extra else _built_in()


@cache
def _built_in() -> Catalogue:
    return _load(())


def _load(extra: tuple[Path, ...]) -> Catalogue:
    files = [*_own_files(), *map(read_entries, extra)]
    return Catalogue(
        [entry for file in files for entry in file.frames],
        {message.text: message.role for file in files for message in file.messages},
    )


def _own_files() -> list[CatalogueFile]:
    """Kept as JSON between runs, since reading TOML would take a tenth of a small one."""
    paths, folder = sorted(Path(__file__).parent.glob("*.toml")), cache_folder()
    content = b"".join(
        path.read_bytes() for path in (*paths, Path(__file__).with_name("entries.py"))
    )
    kept = folder and folder / f"catalogue-{len(content)}-{crc32(content):x}.json"
    with suppress(OSError, msgspec.DecodeError):
        if kept:
            return msgspec.json.decode(kept.read_bytes(), type=list[CatalogueFile])
    files = list(map(read_entries, paths))
    with suppress(OSError):
        if kept:
            kept.write_bytes(msgspec.json.encode(files))
    return files


def _is_pythons_own(file: str) -> bool:
    if found := _IN_LIB_ON_WINDOWS.match(file):  # a project may have a `lib` too
        return found[1] in sys.stdlib_module_names and "-packages/" not in file
    return _PYTHONS_OWN.search(file) is not None


def _lost_scope(frame: Frame) -> bool:
    """A function with no linkage name, inlined or made for a lambda, may lack its namespace."""
    function = frame.function or ""
    is_librarys = frame.inlined or "<lambda(" in function or function.startswith("__")
    return is_librarys and "::" not in bare_name(function)


def _merged(matching: Iterable[Entry]) -> Meaning:
    entries = list(matching)[::-1]
    runtime = any(entry.runtime for entry in entries)
    roles = (role for entry in entries for role in entry.roles)
    return Meaning(
        runtime=runtime,
        # What a runtime's function does is known, so its name is no evidence.
        roles=frozenset(role for role in roles if not (runtime and role.startswith("named-"))),
        waits=next((entry.waits for entry in entries if entry.waits), None),
        over=next((entry.over for entry in entries if entry.waits), None),
        sleeps=any(entry.sleeps for entry in entries),
        timed=any(entry.timed for entry in entries),
        address=next((entry.address for entry in entries if entry.address), ()),
        takes=next((entry.takes for entry in entries if entry.takes), None),
        holds=next((entry.holds for entry in entries if entry.holds), None),
        collective=next((entry.collective for entry in entries if entry.collective), None),
        label=next((entry.label for entry in entries if entry.label), None),
    )
