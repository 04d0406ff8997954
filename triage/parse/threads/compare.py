"""Captures of one process at different times -> one process that knows what moved."""

from collections.abc import Sequence
from functools import partial, reduce

from msgspec.structs import replace

from triage.model.snapshot import Frame, Process, Reading, Task, Thread
from triage.names import base_name
from triage.parse.threads.identity import Identity, grouped_by_process


def merged(processes: Sequence[Process], seconds_apart: float = 0) -> tuple[Process, ...]:
    """The later capture stands, with the earlier frames of its threads beside it."""
    later = partial(_later, seconds_apart=seconds_apart)
    return tuple(reduce(later, group) for group in grouped_by_process(processes, Identity.of))


def _later(before: Process, after: Process, seconds_apart: float) -> Process:
    if before.origin != "dump" and after.origin == "dump":
        return _updated_by_dump(before, after)
    earlier = {_id(thread): thread for thread in before.threads if _id(thread)}
    same_tools = before.tools == after.tools  # other tools show other frames of the same stack
    threads = (
        _compared(same, thread, same_tools, seconds_apart)
        if (same := earlier.get(_id(thread)))
        else thread
        for thread in after.threads
    )
    if before.process_groups != after.process_groups:  # collectives have finished meanwhile
        threads = (replace(t, unmoved_for=0) if t.is_busy or t.collective else t for t in threads)
    if before.origin == "live":
        known = {thread.request_key for thread in before.threads}
        threads = (_with_news(thread, known) for thread in threads)
    pauses = [pause for pause in (before.pause_ms, after.pause_ms) if pause is not None]
    return replace(after, threads=tuple(threads), pause_ms=max(pauses, default=None))


def _with_news(thread: Thread, known_requests: set[str | None]) -> Thread:
    if thread.request is None:
        return thread
    is_new = thread.request.key not in known_requests
    return replace(thread, request=replace(thread.request, is_new=is_new))


def _id(thread: Thread) -> int | str | None:
    return thread.task.key if thread.task else thread.tid


def _compared(before: Thread, after: Thread, same_tools: bool, seconds_apart: float) -> Thread:
    differs = same_tools and tuple(before.frames) != tuple(after.frames)
    return replace(
        after,
        reading=after.reading and _later_reading(before, after, after.reading),
        samples=before.samples + after.samples,
        earlier=before.frames if differs else after.earlier or before.earlier,
        unmoved_for=_unmoved_for(before, after, differs, seconds_apart),
    )


def _unmoved_for(before: Thread, after: Thread, differs: bool, seconds_apart: float) -> float:
    """A thread that wakes only to sleep again in the same place has not moved either."""
    if before.request_key != after.request_key:
        return 0
    if before.is_busy and after.is_busy:  # if it spins for a lock, its innermost frames vary
        return seconds_apart
    old, new = before.reading, after.reading
    if old is None or new is None or (differs and not new.attempt):
        return 0
    if new.steady and _is_same_wait(before, after):
        return max(after.unmoved_for, (old.since or 0) + seconds_apart)
    # A task that sleeps again has a new future, which only its request shows to be no progress.
    stays = not _has_moved(before.task, after.task) or (after.request and new.kind == "sleep")
    polls = old.timed and new.timed and not new.attempt
    return max(after.unmoved_for, seconds_apart) if stays and polls else 0


def _later_reading(before: Thread, after: Thread, new: Reading) -> Reading:
    old = before.reading
    if old is None or not new.steady:
        return new
    if _is_same_wait(before, after):
        return replace(new, since=max(old.since or 0, new.since or 0) or None)
    return new if new.has_settled else replace(new, steady=False)


def _is_same_wait(before: Thread, after: Thread) -> bool:
    old, new = before.reading, after.reading
    if old is None or new is None or not old.steady or before.request_key != after.request_key:
        return False
    if old.attempt or new.attempt:
        return old.attempt == new.attempt
    is_same = (old.kind, old.address) == (new.kind, new.address)
    return is_same and not _has_moved(before.task, after.task)


def _has_moved(before: Task | None, after: Task | None) -> bool:
    if before is None or after is None or not (before.position and after.position):
        return False
    return before.position != after.position


def _updated_by_dump(capture: Process, dump: Process) -> Process:
    """What was read of a thread still holds, unless the dump shows it somewhere else."""
    dumped = {thread.tid: thread for thread in dump.threads if thread.tid}
    threads = []
    for read in capture.threads:
        later = dumped.pop(read.tid or 0, None)
        if later is None:
            has_ended = dump.complete and not read.task
            threads += [] if has_ended else [read]
        elif _is_same_stack(read.frames, later.frames):
            threads.append(replace(read, samples=read.samples + later.samples))
        else:
            threads.append(replace(later, samples=read.samples + later.samples))
    tools = tuple(dict.fromkeys([*capture.tools, *dump.tools]))
    return replace(capture, threads=(*threads, *dumped.values()), tools=tools)


def _is_same_stack(first: Sequence[Frame], second: Sequence[Frame]) -> bool:
    """Each tool leaves out some frames, so it is enough that one shows a part of the other."""
    for places in (_addresses, _python_lines):
        ours, theirs = places(first), places(second)
        if not (ours <= theirs or theirs <= ours):
            return False
    return True


def _addresses(frames: Sequence[Frame]) -> set[object]:
    return {frame.address for frame in frames if frame.address}


def _python_lines(frames: Sequence[Frame]) -> set[object]:
    return {(base_name(frame.file or ""), frame.line) for frame in frames if frame.python}
