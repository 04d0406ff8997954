"""A function that a report speaks of. It may be unknown, and then no fix may rest on it."""

from dataclasses import dataclass, field
from typing import Literal

from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.explain import parts, phrases
from triage.explain.libraries import Library, library_of
from triage.model.snapshot import Frame
from triage.names import base_name, is_anonymous, module_name, place, short_function, shorten

Language = Literal["C++", "C", "Rust", "Python", "Cython", "a shell"]


@dataclass(frozen=True)
class Place:
    words: str  # for a sentence, also if it is not known
    function: str | None = field(default=None, compare=False)  # as code would call it
    library: Library | None = field(default=None, compare=False)
    to_find_it: str | None = field(default=None, compare=False)  # if it is not known
    location: str = field(default="", compare=False)

    def __str__(self) -> str:
        return self.words

    @property
    def is_known(self) -> bool:
        return self.to_find_it is None


def place_at(graph: Graph, actor: Actor, index: int | None) -> Place:
    if index is None:
        return Place(phrases.function(actor), to_find_it=_how_to_see(actor))
    frame = actor.frames[index]
    library = library_of(actor, index, graph.process_of(actor).facts)
    if frame.python and frame.function == "<module>" and frame.file:
        return Place(f"the top level of {shorten(base_name(frame.file), 60)}", None, library)
    name = short_function(frame)
    if parts.has_name(actor, index) and name not in ("lambda", "<lambda>"):
        is_callable = frame.binding or not is_anonymous(frame)
        return Place(name, name if is_callable else None, library, location=place(frame))
    if frame.function and frame.file and frame.line:
        return Place(f"the lambda at {place(frame)}", None, library)
    words = f"code of {library}" if library else phrases.function(actor, index)
    return Place(words, None, library, _how_to_name(frame))


def _how_to_see(actor: Actor) -> str:
    if actor.stack.interpreted and not actor.stack.python:
        return "The line to change is in Python's frames, which `triage attach PID` reads."
    return "The program's own frames are missing; capture it again with `triage attach PID`."


def _how_to_name(frame: Frame) -> str:
    module = shorten(module_name(frame.module or ""), 60) or "the program"
    return (
        f"To see which function that is, capture a build of {module} that has debug symbols (-g)."
    )


def language_of(actor: Actor) -> Language:
    """That of the function where it waits."""
    stack = actor.stack
    frame = None if stack.place is None else actor.frames[stack.place]
    if frame.python if frame else stack.interpreted:
        return "Python"
    if stack.place is not None and stack.is_a(stack.place, "cython"):
        return "Cython"
    file = frame.file or "" if frame else ""
    if file.endswith(".rs") or stack.has("rust"):
        return "Rust"
    if file:
        return "C" if file.endswith(".c") else "C++"
    return "C++" if any("::" in (each.function or "") for each in actor.frames) else "C"
