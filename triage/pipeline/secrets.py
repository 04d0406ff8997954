"""Takes the secrets out of a snapshot, before any sentence can quote them."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from operator import attrgetter

from msgspec.structs import replace

from triage.masking import masked, masked_command
from triage.model.snapshot import Frame, Process, Snapshot, Thread, calls_of

_TEXTS, _SOURCE = attrgetter("arguments", "function"), attrgetter("source")


def without_secrets(snapshot: Snapshot) -> Snapshot:
    return replace(
        snapshot,
        processes=tuple(map(_process, snapshot.processes)),
        messages=tuple(map(masked_command, snapshot.messages)),
        unreadable=tuple(map(masked_command, snapshot.unreadable)),
        warnings=tuple(map(masked, snapshot.warnings)),
    )


def _process(process: Process) -> Process:
    masked_name = cache(masked_command)
    has_secret: dict[int, bool] = {}  # like stacks differ in pointers alone, so one speaks for all

    def clean(frames: Sequence[Frame]) -> Sequence[Frame]:
        calls = calls_of(frames)
        if id(calls) not in has_secret:
            has_secret[id(calls)] = any(_frame(each) is not each for each in _with_text(calls))
        return tuple(map(_frame, frames)) if has_secret[id(calls)] else frames

    def thread_without(thread: Thread) -> Thread:
        name = thread.name and masked_name(thread.name)
        frames, earlier = clean(thread.frames), clean(thread.earlier)
        if name == thread.name and frames is thread.frames and earlier is thread.earlier:
            return thread
        return replace(thread, name=name, frames=frames, earlier=earlier)

    command = process.command and masked_command(process.command)
    return replace(process, command=command, threads=tuple(map(thread_without, process.threads)))


def _with_text(frames: Sequence[Frame]) -> Sequence[Frame]:
    """Most stacks have no string and no source line, which one search over them all shows."""
    text = "".join(filter(None, chain.from_iterable(map(_TEXTS, frames))))
    has_text = '"' in text or "'" in text or "://" in text or any(map(_SOURCE, frames))
    return frames if has_text else ()


def _frame(frame: Frame) -> Frame:
    """Returns the frame itself if it has no secret."""
    arguments, source, function = frame.arguments, frame.source, frame.function
    if arguments and ('"' in arguments or "'" in arguments):
        arguments = masked(arguments)
    if function and "://" in function:  # a line of a log that was read as a frame
        function = masked_command(function)
    source = source and masked(source)
    if (arguments, source, function) == (frame.arguments, frame.source, frame.function):
        return frame
    return replace(frame, arguments=arguments, source=source, function=function)
