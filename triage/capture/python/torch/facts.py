"""What was read of a rank as a whole, and how it comes into the processes of a capture."""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from triage.model.job import ProcessGroup
from triage.model.snapshot import Process

NO_RECORDER = (
    "The flight recorder of this PyTorch could not be read, so collectives have no numbers, and "
    "those of the backward pass no group."
)


class RankFacts(Struct, frozen=True):
    number: int | None = None
    world_size: int | None = None
    local_index: int | None = None  # that mp.spawn gave it
    groups: tuple[ProcessGroup, ...] = ()
    lacks_recorder: bool = False


def agreed_rank(first: RankFacts, last: RankFacts) -> RankFacts:
    """A call only counts as pending if both samples show it."""
    before = {group.pending for group in first.groups}
    groups = (g if g.pending in before else replace(g, pending=None) for g in last.groups)
    return replace(last, groups=tuple(groups))


def with_ranks(processes: Sequence[Process], read: Mapping[int | None, RankFacts]) -> list[Process]:
    """The environment may have no rank, or that of a launcher."""
    offsets = {  # from a local index to a rank, among the children of one process
        process.parent: facts.number - facts.local_index
        for process in processes
        if (facts := read.get(process.pid))
        and facts.number is not None
        and facts.local_index is not None
    }

    def with_rank(process: Process) -> Process:
        facts, parent = read.get(process.pid), read.get(process.parent)
        if parent and parent.groups and (facts is None or facts.number in (None, parent.number)):
            return replace(process, rank=None, world_size=None)  # a worker, with a stale copy
        if facts is None:
            return process
        rank = facts.number
        if rank is None and facts.local_index is not None and process.parent in offsets:
            rank = facts.local_index + offsets[process.parent]
        return replace(
            process,
            rank=process.rank if rank is None else rank,
            world_size=facts.world_size or process.world_size,
            process_groups=facts.groups,
        )

    return list(map(with_rank, processes))
