"""Finds, among the dumps of a few processes, which one is another's child."""

from collections.abc import Sequence

from msgspec.structs import replace

from triage.model.snapshot import Process, Thread, calls_of
from triage.names import bare_name
from triage.parse.frames.values import argument

_MOST_PROCESSES = 16  # more are the ranks of a job
_WAITS_FOR_CHILD = ("wait4", "waitpid", "wait3", "wait")
_SHALLOW = 3  # frames


def with_families(processes: Sequence[Process]) -> tuple[Process, ...]:
    if not 1 < len(processes) <= _MOST_PROCESSES:
        return tuple(processes)
    return tuple(_with_parent(process, processes) for process in processes)


def _with_parent(child: Process, processes: Sequence[Process]) -> Process:
    if child.parent or child.rank is not None or child.pid is None:
        return child
    for other in (each for each in processes if each.pid and each is not child):
        is_copy = _is_copy(child, other)
        is_awaited = child.pid in _children_awaited(other)
        # A fork copies one thread alone. Two runs of a program would have about as many.
        if is_awaited or (is_copy and len(other.threads) > 1 and child.pid > (other.pid or 0)):
            return replace(child, parent=other.pid, forked=is_copy)
    return child


def _is_copy(child: Process, parent: Process) -> bool:
    """Whether its only thread lies at the address of one of the other's."""
    pthread = child.threads[0].pthread if len(child.threads) == 1 else None
    return pthread is not None and any(each.pthread == pthread for each in parent.threads)


def _children_awaited(process: Process) -> set[int]:
    return {pid for thread in process.threads if (pid := _child_awaited(thread))}


def _child_awaited(thread: Thread) -> int | None:
    for index, frame in enumerate(calls_of(thread.frames)[:_SHALLOW]):
        if bare_name(frame.function or "") in _WAITS_FOR_CHILD:
            pid = argument(thread, index, "pid")
            return pid.number if pid else None
    return None
