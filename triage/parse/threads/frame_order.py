"""Turns the stacks that were pasted outermost first, where no frame numbers say so."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec.structs import replace

from triage.catalogue import Catalogue
from triage.model.snapshot import Frame, Process, Snapshot, Thread

_ROOTS = {"main-root", "thread-root"}


def innermost_first(snapshot: Snapshot, catalogue: Catalogue) -> Snapshot:
    def of_thread(thread: Thread) -> Thread:
        has_header = bool(thread.tid or thread.pthread or thread.name)
        is_turned = thread.number is None and _is_turned(thread.frames, has_header, catalogue)
        return replace(thread, frames=thread.frames[::-1]) if is_turned else thread

    def of_process(process: Process) -> Process:
        if None not in map(attrgetter("number"), process.threads):  # a debugger's, maybe huge
            return process
        return replace(process, threads=tuple(map(of_thread, process.threads)))

    return replace(snapshot, processes=tuple(map(of_process, snapshot.processes)))


def _is_turned(frames: Sequence[Frame], has_header: bool, catalogue: Catalogue) -> bool:
    if len(frames) < 2 or frames[0].number is not None:
        return False
    first, second, caller, last = (catalogue.meaning(frames[index]) for index in (0, 1, -2, -1))
    if first.waits or last.roles & _ROOTS:
        return False
    begins_at_root = (first.roles | (second.roles if first.runtime else frozenset())) & _ROOTS
    # Beneath a handler, a wait that is cut off comes straight after the program's own frame.
    ends_in_wait = last.runtime and last.sleeps and (caller.runtime or not frames[-1].python)
    return bool(begins_at_root) or (ends_in_wait and not has_header)
