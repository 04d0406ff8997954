"""Decides which captures are of one process. Dumps, saved captures and live ones all ask here.

Equal ids are not enough, since containers give different programs the same ones. Two captures are
of one process if they share an id and nothing that they show contradicts it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from triage import catalogue
from triage.model.snapshot import Frame, Process, calls_of
from triage.names import base_name

_LARGEST_FUNCTION = 1 << 20  # bytes; two addresses further apart are not in one copy of it
_MOST_COMPARED = 32  # threads of one capture, and earlier captures with one id
_ANY_RANK = -1

T = TypeVar("T")


class SeenThread(NamedTuple):
    tid: int | None
    pthread: int | None
    frames: Sequence[Frame]  # innermost first


@dataclass(frozen=True)
class Identity:
    host: str | None
    rank: int | None
    pid: int | None
    input: str | None
    threads: Sequence[SeenThread]

    @classmethod
    def of(cls, process: Process) -> "Identity":
        threads = [SeenThread(each.tid, each.pthread, each.frames) for each in process.threads]
        return cls(process.host, process.rank, process.pid, process.input, threads)

    @cached_property
    def by_tid(self) -> dict[int, SeenThread]:
        return {thread.tid: thread for thread in self.threads if thread.tid}

    @cached_property
    def ids(self) -> list[Hashable]:
        return list(filter(None, [self.pid, *self.by_tid]))

    @cached_property
    def pthreads(self) -> list[Hashable]:
        """Forked processes share these addresses, so they count only within one input."""
        return [(self.input, thread.pthread) for thread in self.threads if thread.pthread]


def grouped_by_process(
    captures: Sequence[T], identity_of: Callable[[T], Identity]
) -> list[list[T]]:
    """The captures of each process, in the order given."""
    if len(captures) == 1:
        return [list(captures)]
    groups: list[list[T]] = []
    earlier: dict[Hashable, list[tuple[Identity, list[T]]]] = defaultdict(list)
    for capture in captures:
        identity = identity_of(capture)
        ranks = [_ANY_RANK] if identity.rank is None else [identity.rank, None]
        with_an_id_in_common = {
            id(other): (other, group)
            for key in identity.ids or identity.pthreads
            for rank in ranks
            for other, group in earlier.get((rank, key), [])[-_MOST_COMPARED:]
        }
        same = (group for other, group in with_an_id_in_common.values() if _agree(identity, other))
        if (group := next(same, None)) is None:
            groups.append(group := [])
        group.append(capture)
        for key in (*identity.ids, *identity.pthreads):
            earlier[identity.rank, key].append((identity, group))
            earlier[_ANY_RANK, key].append((identity, group))
    return groups


def _agree(first: Identity, second: Identity) -> bool:
    if _differ(first.host, second.host) or _differ(first.pid, second.pid):
        return False
    shared = [tid for tid in first.by_tid if tid in second.by_tid][:_MOST_COMPARED]
    return not any(_are_two_threads(first.by_tid[tid], second.by_tid[tid]) for tid in shared)


def _differ(first: object, second: object) -> bool:
    """What a capture does not show contradicts nothing."""
    return first is not None and second is not None and first != second


def _are_two_threads(first: SeenThread, second: SeenThread) -> bool:
    """A thread keeps its pthread_t, its code's addresses and its start for as long as it lives."""
    return (
        _differ(first.pthread, second.pthread)
        or _is_loaded_elsewhere(first.frames, second.frames)
        or _differ(_start_function(first.frames), _start_function(second.frames))
        or _differ(_script(first.frames), _script(second.frames))
    )


def _is_loaded_elsewhere(first: Iterable[Frame], second: Iterable[Frame]) -> bool:
    addresses = {frame.function: frame.address for frame in first if frame.function}
    distances = [
        abs(frame.address - other)
        for frame in second
        if frame.address and (other := addresses.get(frame.function or ""))
    ]
    return bool(distances) and min(distances) > _LARGEST_FUNCTION


def _start_function(frames: Sequence[Frame]) -> str | None:
    """The plain name that libc called to begin the thread. Tools spell other names differently."""
    known, is_past_root = catalogue.load(), False
    for frame in reversed(calls_of(frames)):
        if "thread-root" in known.meaning(frame).roles:
            is_past_root = True
        elif is_past_root and (frame.function or "").isidentifier():
            return None if known.meaning(frame).runtime else frame.function
        else:
            break
    return None


def _script(frames: Sequence[Frame]) -> str | None:
    """The file name of the script that a main thread runs. Some tools leave out its folder."""
    outermost = calls_of(frames)[-1] if frames else Frame()
    return base_name(outermost.file or "") if outermost.function == "<module>" else None
