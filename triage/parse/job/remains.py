"""The logs and flight recorders of one job -> a process for each rank."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from triage.catalogue import Catalogue
from triage.errors import TriageError
from triage.model.job import DEFAULT_GROUP, JOINS_JOB, UNRECORDED, Collective
from triage.model.snapshot import Frame, Process, Thread
from triage.names import base_name
from triage.parse.job.log import JobLog, LoggedRank, joined
from triage.parse.job.positions import Position, positions_of
from triage.parse.job.recording import Recording
from triage.parse.limits import MOST_RANKS
from triage.parse.scanner import rank_in_name

_LAST_DIGITS = re.compile(r"(\d{1,7})(?:\.[A-Za-z]\w*)*$")
_NOWHERE = Position(None, (), (), came_late=False)


@dataclass
class Remains:
    recordings: dict[int, Recording] = field(default_factory=dict)
    logs: list[JobLog] = field(default_factory=list)
    files: dict[int, str] = field(default_factory=dict)

    @property
    def show_job(self) -> bool:
        return bool(self.recordings) or any(log.shows_hang for log in self.logs)

    def add_recording(self, recording: Recording, name: str) -> None:
        """A rank may have left several. The latest counts, and of equals the one with frames."""
        digits = _LAST_DIGITS.search(base_name(name))
        rank = int(digits[1]) if digits else rank_in_name(name)
        if rank is None or rank >= (recording.world_size or MOST_RANKS):
            raise TriageError(
                f"{name} is a flight recorder, which does not say whose it is. Give it a name "
                "that ends in the number of its rank, as PyTorch does."
            )
        known = self.recordings.get(rank)
        if known is None or _worth(recording) > _worth(known):
            self.recordings[rank], self.files[rank] = recording, name

    def processes(self, dumped: Sequence[Process], catalogue: Catalogue) -> tuple[Process, ...]:
        """A dump of a rank shows more than its log, and gains what the log says."""
        said: dict[int, LoggedRank] = {}
        for log in self.logs:
            for rank, each in log.ranks.items():
                said[rank] = joined(said.get(rank), each)
                self.files.setdefault(rank, log.name)
        positions, size = positions_of(self.recordings), self._world_size(said)
        late = {rank for each in said.values() if each.failure for rank in each.failure.call.late}
        ranks = {}
        for rank in sorted({*said, *positions, *late, *self._silent(said, size)}):
            position, logged = positions.get(rank, _NOWHERE), said.get(rank, LoggedRank())
            if rank in late:
                position = position._replace(came_late=logged.failure is not None)
            process = _process(logged, position, catalogue, self.recordings.get(rank))
            ranks[rank] = replace(process, rank=rank, world_size=size, input=self.files.get(rank))
        unnumbered = [
            replace(_process(each, _NOWHERE, catalogue, None), input=log.name)
            for log in self.logs
            for each in log.unnumbered
            if each.shows_hang and not any(other.failure for other in said.values())
        ]
        if unnumbered:  # those may be the very ranks of which torchrun only lists the end
            ranks = {rank: each for rank, each in ranks.items() if _shows_something(each)}
        others = [
            _with_remains(each, ranks.pop(each.rank, None) if each.rank is not None else None)
            for each in dumped
        ]
        return tuple(sorted([*ranks.values(), *unnumbered, *others], key=lambda p: p.rank or 0))

    def _world_size(self, said: dict[int, LoggedRank]) -> int | None:
        sizes = [recording.world_size for recording in self.recordings.values()]
        sizes += (each.failure.world_size for each in said.values() if each.failure)
        return max(filter(None, sizes), default=None)

    def _silent(self, said: dict[int, LoggedRank], size: int | None) -> set[int]:
        """The ranks that left nothing, if that is a clue: the others all left something."""
        heard = {*said, *self.recordings}
        is_hidden = not self.recordings and any(log.hides_ranks for log in self.logs)
        if is_hidden or (size is None and len(heard) < 2):
            return set()
        silent = set(range(size or max(heard))) - heard
        return silent if len(silent) <= len(heard) else set()


def _shows_something(process: Process) -> bool:
    return bool(process.process_groups or process.threads[0].handling)


def _worth(recording: Recording) -> tuple[object, ...]:
    last = recording.entries[-1] if recording.entries else None
    finished = sum(entry.is_finished for entry in recording.entries)
    return recording.queues, (last and last.created) or 0, bool(last and last.frames), -finished


def _process(
    logged: LoggedRank, position: Position, catalogue: Catalogue, recording: Recording | None
) -> Process:
    failure = None if position.came_late else logged.failure
    call, frames = position.call, position.frames
    if failure:
        shown = _operation_in(logged.frames, catalogue)
        is_vague = shown and failure.call.operation in (None, JOINS_JOB)
        printed = replace(failure.call, operation=shown) if is_vague else failure.call
        if printed.operation is None and _is_in_backward(logged.frames):
            printed = replace(printed, operation=call.operation if call else "all_reduce")
        call = call or _latest_call(printed, recording)
        is_recorded = printed.operation not in UNRECORDED
        if call is None or not (is_recorded or (recording and recording.queues)):
            call, frames = printed, logged.frames
        elif logged.frames and (not frames or printed.operation in (call.operation, None)):
            frames = logged.frames  # a traceback has the source
    elif call is None and not recording:
        call = _call_by_counters(logged)
    if call and call.operation == JOINS_JOB and call.group is None and frames:
        call = replace(call, group=DEFAULT_GROUP)
    remarks = [*logged.remarks, *["came only when the others had given up"] * position.came_late]
    thread = Thread(
        frames=frames,
        collective=call,
        handling=logged.raised,
        unmoved_for=failure.seconds if failure else 0,
    )
    groups = {each.name: each for each in (logged.default_group, logged.group) if each}
    return Process(
        threads=(thread,),
        origin="remains",
        tools=tuple(_tools(logged, recording)),
        process_groups=position.groups or tuple(groups.values()),
        logged=tuple(remarks),
    )


def _operation_in(frames: Sequence[Frame], catalogue: Catalogue) -> str | None:
    """The outermost counts, since one collective may be made of others."""
    names = (catalogue.meaning(frame).collective for frame in reversed(frames))
    return next(filter(None, names), None)


def _is_in_backward(frames: Sequence[Frame]) -> bool:
    """DistributedDataParallel waits for its all_reduce there, with no frame of its own."""
    return any("/torch/autograd/" in (frame.file or "") for frame in frames[:1])


def _latest_call(printed: Collective, recording: Recording | None) -> Collective | None:
    """The entry of a call that failed, where no other rank's recorder singles it out."""
    if recording is None or printed.operation is None:
        return None
    fitting = (e for e in reversed(recording.entries[-2:]) if e.operation == printed.operation)
    entry = next(fitting, None)
    return recording.call_of(entry) if entry else None


def _call_by_counters(logged: LoggedRank) -> Collective | None:
    """A rank that was only told to dump may have been waiting too."""
    group = logged.default_group
    if group is None or group.finished is None or group.finished == group.issued:
        return None
    return Collective(group=group.name, number=group.finished + 1)


def _tools(logged: LoggedRank, recording: Recording | None) -> Iterator[str]:
    if recording:
        yield "flight recorder"
    if logged != LoggedRank():
        yield "log"


def _with_remains(dumped: Process, remains: Process | None) -> Process:
    """The watchdog aborts a rank that has timed out, so that abort is no crash."""
    threads = [
        replace(thread, signal=None) if thread.signal == "SIGABRT" else thread
        for thread in dumped.threads
    ]
    if remains is None:
        return replace(dumped, threads=tuple(threads))
    told = remains.threads[0]
    is_main = [any(frame.function == "<module>" for frame in t.frames) for t in threads]
    main = is_main.index(True) if any(is_main) else 0
    threads[main] = replace(threads[main], collective=told.collective, handling=told.handling)
    return replace(
        dumped,
        threads=tuple(threads),
        world_size=remains.world_size,
        process_groups=remains.process_groups,
        logged=remains.logged,
    )
