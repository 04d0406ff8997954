"""What the frames of one stack mean, where that depends on the frames around them."""

from collections.abc import Sequence
from dataclasses import replace

from triage.catalogue import Catalogue, Meaning, Role
from triage.model.snapshot import Frame
from triage.names import is_in_package

# All that a frame found by scanning the stack is trusted with, since it may be stale.
_GUESSABLE: frozenset[Role] = frozenset(
    ["libc", "interpreter", "evaluator", "main-root", "thread-root", "idle", "helper", "rank",
     "task", "pool", "event-loop", "named-wrapper", "named-fetch", "named-loop"]
)  # fmt: skip
_GUESSED_WAITS = 4  # how many of the first such frames may also name the wait


def meanings_of(frames: Sequence[Frame], catalogue: Catalogue) -> list[Meaning]:
    meanings = list(map(catalogue.meaning, frames))
    for count, index in enumerate(i for i, frame in enumerate(frames) if frame.guessed):
        meaning = meanings[index]
        waits = meaning.waits if count < _GUESSED_WAITS else None
        meanings[index] = Meaning(meaning.runtime, meaning.roles & _GUESSABLE, waits)
    for index in _in_python_executable(frames, meanings):
        frame = frames[index]
        if not (meanings[index].runtime or frame.signal or "::" in (frame.function or "")):
            roles: frozenset[Role] = frozenset({*meanings[index].roles, "interpreter"})
            meanings[index] = replace(meanings[index], runtime=True, roles=roles)
    for index in _generated_by_runtime(frames, meanings):
        meanings[index] = Meaning(runtime=True)
    return meanings


def _generated_by_runtime(frames: Sequence[Frame], meanings: list[Meaning]) -> list[int]:
    """A library may compile wrappers of its own from a string. They lie between its frames."""
    python = [index for index, frame in enumerate(frames) if frame.python]
    return [
        index
        for inner, index, outer in zip(python, python[1:], python[2:], strict=False)
        if _is_generated(frames[index])
        and all(meanings[i].runtime and is_in_package(frames[i].file) for i in (inner, outer))
    ]


def _is_generated(frame: Frame) -> bool:
    file = frame.file or ""
    return file == "<string>" or (file.startswith("<") and "generated" in file)


def _in_python_executable(frames: Sequence[Frame], meanings: list[Meaning]) -> list[int]:
    """gdb names no module for the executable's frames. If one is CPython's, they all are."""
    homeless = [i for i, frame in enumerate(frames) if not (frame.module or frame.file)]
    known = [index for index in homeless if "interpreter" in meanings[index].roles]
    if len(homeless) < len(frames):
        return homeless if known else []
    # This tool names no module at all, so only a frame's position says whose it is.
    callers = [index for index in known if not meanings[index].waits]
    return homeless[callers[0] : callers[-1]] if callers else []
