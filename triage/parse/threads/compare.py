"""Captures of one process at different times -> one process that knows what moved."""

from collections.abc import Iterable

from msgspec.structs import replace

from triage.model.snapshot import Process, Thread


def merged(processes: Iterable[Process]) -> tuple[Process, ...]:
    """The later capture stands, with the earlier frames of its threads beside it."""
    result: list[Process] = []
    places: dict[object, int] = {}
    for process in processes:
        first_tid = min((thread.tid for thread in process.threads if thread.tid), default=None)
        known_by = process.pid or first_tid
        place = places.setdefault((process.host, process.rank, known_by), len(result))
        if known_by and place < len(result):
            result[place] = _later(result[place], process)
        else:
            result.append(process)
    return tuple(result)


def _later(before: Process, after: Process) -> Process:
    earlier = {_identity(thread): thread for thread in before.threads if _identity(thread)}
    same_tools = before.tools == after.tools  # other tools show other frames of the same stack
    threads = (
        _compared(same, thread, same_tools) if (same := earlier.get(_identity(thread))) else thread
        for thread in after.threads
    )
    pauses = [pause for pause in (before.pause_ms, after.pause_ms) if pause is not None]
    return replace(after, threads=tuple(threads), pause_ms=max(pauses, default=None))


def _identity(thread: Thread) -> int | str | None:
    return thread.task.key if thread.task else thread.tid


def _compared(before: Thread, after: Thread, same_tools: bool) -> Thread:
    old, new = before.reading, after.reading
    if new and before.task and after.task and before.task.mark != after.task.mark:
        new = new if new.has_settled else replace(new, steady=False)
    elif old and new and new.steady:
        if old.steady and (old.kind, old.address) == (new.kind, new.address):
            new = replace(new, since=max(old.since or 0, new.since or 0) or None)
        elif not new.has_settled:
            new = replace(new, steady=False)
    differs = same_tools and tuple(before.frames) != tuple(after.frames)
    return replace(
        after,
        reading=new,
        samples=before.samples + after.samples,
        earlier=before.frames if differs else after.earlier or before.earlier,
    )
