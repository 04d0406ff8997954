"""The catalogue's file format. docs/extending.md describes it for users."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from triage.errors import TriageError
from triage.model.kinds import WaitKind

Role = Literal[
    "libc",  # part of the C library
    "windows",  # part of Windows, whose stacks show no timeout
    "kernel",  # part of Linux or of one of its modules
    "interpreter",  # part of CPython
    "evaluator",  # runs Python code
    "rust",  # part of Rust's standard library
    "standard-source",  # its line is in the standard library, perhaps inlined into the program
    "backs-off",  # takes several locks by trying them in turn, for as long as that fails
    "glue",  # a template that the program's own code is often inlined into
    "awake",  # at the top of a stack, the thread is running
    "awake-on-top",  # it sleeps only in a callee, so as the innermost frame it is running
    "computes",  # as the innermost frame it is running, though its callees may wait
    "spins",  # it waits without sleeping, so the kernel sees the thread run
    "endless",  # it waits without limit, though its system call has a timeout
    "forever",  # sleeps until a signal comes
    "parking",  # CPython's parking lot
    "main-root",
    "thread-root",
    "signal",  # the kernel's return path from a signal handler
    "abort",
    "crash-handler",
    "static-init",
    "loading",
    "thread-exit",
    "forced-exit",
    "exiting",
    "others-ended",  # the system has killed every other thread, whatever locks they held
    "finalizing",
    "before-finalizing",  # called by Py_Finalize while the interpreter still works
    "thread-state",  # clears or deletes a Python thread state
    "fork-handler",
    "forked-child",
    "dealloc",  # CPython frees an object, which it does with the GIL held
    "callback",  # a destructor, hook or handler: code that its caller may not expect
    "releases-gil",
    "keeps-gil",
    "reentrant",  # the lock that it `holds` may be taken again by the same thread
    "recursive",  # its own holder never waits for this lock
    "any-handle",  # it may wait for a thread, a mutex, an event or a process
    "joins-pool",  # it waits for a pool's workers to end
    "programs-lock",  # libc takes a mutex of the program's, and not one of its own
    "retakes",  # a condition wait that was woken and wants its mutex back
    "overrides",  # what it waits for replaces what the frames inside it say
    "task",  # a pool's worker, running a task
    "idle",  # a pool's worker with nothing to do; it holds no lock
    "helper",  # a runtime's own thread, which never wakes the program's
    "rank",  # only found in a rank of a distributed job
    "framework",  # PyTorch's native code
    "backward",  # PyTorch's backward pass, in which ranks sum their gradients
    "joined-early",  # it has run out of data, and shadows the collectives of the other ranks
    "pool",  # a library's pool runs the frames inside it
    "event-loop",  # a library's event loop runs the frames inside it
    "fetch",  # waits for a queue's next item
    "request",  # it has sent a request, and waits for the reply
    "subscribes",  # it waits for a server to push the next message, which may take for ever
    "collects",  # it reads a child's output to the end
    "lends",  # takes a connection or the like from a pool
    "regex",  # it matches a regular expression
    "spawned-child",  # further out there is only the one-line script that began the process
    "drains",  # it waits until every item of a queue has been called done
    "hides-tasks",  # runs tasks or greenlets that we cannot read
    "hides-waits",  # a virtual machine whose own locks and queues we cannot read
    "calls",  # it only passes a call on
    "collector",  # Python's garbage collector, which may run wherever an object is made
    "primitive",  # part of a lock, a queue or a future, so its caller is the one that asks
    # The tool that binds it to Python.
    "cython",
    "pybind11",
    "nanobind",
    "pyo3",
    "ctypes",
    "destructor",
    "throw",
    "loader",  # the lock that it `takes` or `holds` is the dynamic loader's
    # Guesses from a name; conventions.toml says what each is.
    "named-lock",
    "named-acquire",
    "named-locked",
    "named-wrapper",
    "named-room",
    "named-permit",
    "named-barrier",
    "named-result",
    "named-fetch",
    "named-loop",
    "named-watcher",
    "named-stop",
    "named-ending",
    "named-vigil",
    "named-event-loop",
    "named-pool",
    "named-crash-handler",
    "gil-assertion",  # of a message: a blocking call was made with the GIL held
    "job-timeout",  # of a message: a rank has timed out, or has lost a peer
    "recursive-init",  # of a message: a static's initialiser re-entered itself
]


class Entry(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Frames that meet every given condition, and what they mean."""

    match: tuple[str, ...] = ()
    module: tuple[str, ...] = ()
    file: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    verbs: tuple[str, ...] = ()
    nouns: tuple[str, ...] = ()
    runtime: bool = True
    roles: tuple[Role, ...] = ()
    waits: WaitKind | None = None
    over: WaitKind | None = None
    sleeps: bool = False
    timed: bool = False
    address: tuple[str, ...] = ()
    takes: str | None = None
    holds: str | None = None
    collective: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if not (self.match or self.module or self.file or self.python or self.verbs or self.nouns):
            raise ValueError(
                "An entry needs `match`, `module`, `file`, `python`, `verbs` or `nouns`"
            )


class Message(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    text: str
    role: Role


class CatalogueFile(msgspec.Struct, forbid_unknown_fields=True):
    frames: tuple[Entry, ...] = ()
    messages: tuple[Message, ...] = ()


def read_entries(path: Path) -> CatalogueFile:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return msgspec.convert(tomllib.loads(text), CatalogueFile)
    except OSError as error:
        raise TriageError(f"Cannot read the catalogue {path}: {error.strerror}.") from error
    except msgspec.ValidationError as error:
        raise TriageError(f"{path}{_line_of(str(error), text)}: {error}") from error
    except RecursionError as error:
        raise TriageError(f"{path} is nested too deeply to be a catalogue.") from error
    except ValueError as error:
        raise TriageError(f"{path} is not valid TOML: {error}") from error


def _line_of(error: str, text: str) -> str:
    """`:12`, where the table that msgspec's path names begins."""
    if found := re.search(r"\$\.(\w+)\[(\d+)\]", error):
        tables = list(re.finditer(rf"(?m)^[ \t]*\[\[\s*{found[1]}\s*\]\]", text))
        if int(found[2]) < len(tables):
            return ":" + str(text.count("\n", 0, tables[int(found[2])].start()) + 1)
    return ""


_KEY = 3  # characters
_Glob = tuple[str, list[str], int]  # its longest part, all its parts, and its number
_Shelves = dict[str, tuple[_Glob, ...]]


class Globs:
    """Numbered lists of patterns, with `*` as the only wildcard. An empty list matches anything."""

    def __init__(self, patterns: Mapping[int, Sequence[str]]) -> None:
        self._always = frozenset(number for number, globs in patterns.items() if not globs)
        self._exact: dict[str, tuple[int, ...]] = {}
        # Each is kept by how it begins, by how it ends, or by its longest part, so few are tried.
        self._by_start: _Shelves = {}
        self._by_end: _Shelves = {}
        self._others: _Shelves = {}
        for number, globs in patterns.items():
            for glob in globs:
                if len(parts := glob.split("*")) == 1:
                    self._exact[glob] = (*self._exact.get(glob, ()), number)
                else:
                    shelves, key = self._shelf_for(parts)
                    shelves[key] = (*shelves.get(key, ()), (max(parts, key=len), parts, number))

    def _shelf_for(self, parts: list[str]) -> tuple[_Shelves, str]:
        if len(parts[0]) >= _KEY:
            return self._by_start, parts[0][:_KEY]
        if len(parts[-1]) >= _KEY:
            return self._by_end, parts[-1][-_KEY:]
        return self._others, max(parts, key=len)

    def matching(self, text: str) -> frozenset[int]:
        globs = self._by_start.get(text[:_KEY], ()) + self._by_end.get(text[-_KEY:], ())
        for longest in self._others:
            if longest in text:
                globs += self._others[longest]
        found = self._exact.get(text, ())
        for longest, parts, number in globs:
            if longest in text and _fits(parts, text):
                found += (number,)
        return self._always.union(found) if found else self._always


def _fits(parts: list[str], text: str) -> bool:
    if not (text.startswith(parts[0]) and text.endswith(parts[-1])):
        return False
    position, end = len(parts[0]), len(text) - len(parts[-1])
    for part in parts[1:-1]:
        position = text.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return position <= end
