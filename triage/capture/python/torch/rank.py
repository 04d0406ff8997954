"""The tables of torch.distributed, and the variables of the frames that call it."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile

from msgspec.structs import replace

from triage.capture.python.objects.exceptions import being_handled
from triage.capture.python.torch.facts import RankFacts
from triage.capture.python.torch.recorder import UnknownLayoutError, recordings_in
from triage.capture.python.view import C10D, ActorSample, View, digest
from triage.capture.python.vm.frames import PyFrame
from triage.model.job import (
    DEFAULT_GROUP,
    EVERY_RANK,
    JOINS_GROUP,
    JOINS_JOB,
    Collective,
    ProcessGroup,
)
from triage.model.snapshot import Reading

_FILE = "/torch/distributed/distributed_c10d.py"
_WITH_PEER = ("send", "recv", "broadcast", "reduce", "gather", "scatter")
_WAIT_FOR_PEERS = ("_create_c10d_store", "_new_process_group_helper", "_store_based_barrier")
_MOST_GROUPS = 1000
# pybind11 keeps the C++ object's address first. c10d::ProcessGroup has `rank_` and `size_` after
# its reference counts and its store, whose sizes have changed.
_RANK_OFFSETS = (24, 32, 40)


def read_rank(view: View, threads: Iterable[ActorSample]) -> RankFacts:
    """Also gives each thread its call, and the exception that it handles."""
    heap, tables = view.heap, view.interpreter.module_globals(C10D)
    names = {
        group: name
        for group, text in heap.pairs(tables.get("_pg_names", 0), _MOST_GROUPS)
        if (name := heap.text(text))
    }
    members = dict(heap.pairs(tables.get("_pg_group_ranks", 0), _MOST_GROUPS))
    default = heap.get(tables.get("_world", 0), "_default_pg")
    size = heap.length(members.get(default, 0))
    groups = {
        name: ProcessGroup(name, members=_members(view, members.get(group, 0), size))
        for group, name in names.items()
    }
    facts = RankFacts(_own_rank(view, default, size), size or None)
    for thread in threads:
        library = list(takewhile(lambda f: "/torch/distributed/" in f.code.file, thread.frames))
        calls = {f.code.short_name: f for f in reversed(library) if f.code.file.endswith(_FILE)}
        if "init_process_group" in calls or "_new_process_group_helper" in calls:
            facts = _read_rendezvous(view, thread, calls, groups, facts)
        elif calls:
            thread.collective = _call_in(view, calls, names, groups)
        elif thread.frames and "is_completed" in thread.frames[0].code.names:
            thread.collective = Collective()  # it polls for an asynchronous one, if it sleeps
        if (index := _spawn_index(view, thread.frames)) is not None:
            facts = replace(facts, local_index=index)
        if groups or thread.collective:
            thread.handling = being_handled(view, thread.exceptions)
    return _with_progress(view, facts, groups) if groups else facts


def _members(view: View, table: int, world_size: int) -> tuple[int, ...] | None:
    if world_size and view.heap.length(table) == world_size:
        return EVERY_RANK
    ranks = (view.heap.integer(rank) for rank, _ in view.heap.pairs(table))
    return tuple(rank for rank in ranks if rank is not None) or None


def _own_rank(view: View, group: int, size: int) -> int | None:
    native = view.heap.field(group) if size else 0
    pairs = (view.heap.memory.unpack("2i", native + offset) for offset in _RANK_OFFSETS if native)
    return next((rank for rank, its_size in pairs if its_size == size and 0 <= rank < size), None)


def _call_in(
    view: View,
    calls: Mapping[str, PyFrame],
    names: Mapping[int, str],
    groups: Mapping[str, ProcessGroup],
) -> Collective | None:
    """The catalogue names the operation."""
    heap = view.heap
    frame = next((f for f in calls.values() if "group" in f.variables), None)
    if frame is None:
        return None
    group = heap.some(frame.variables["group"])
    name = names.get(group) if group else DEFAULT_GROUP
    if frame.code.short_name.removesuffix("_object_list") not in _WITH_PEER:
        return Collective(group=name)

    def first(*variables: str) -> int | None:
        values = (heap.integer(frame.variables.get(each, 0)) for each in variables)
        return next((value for value in values if value is not None), None)

    peer, index = first("dst", "src"), first("group_dst", "group_src")
    members = groups[name].members if name and name in groups else None
    if peer is None and index is not None and members is not None:
        peer = members[index] if 0 <= index < len(members) else index
    return Collective(group=name, peer=peer)


def _read_rendezvous(
    view: View,
    thread: ActorSample,
    calls: Mapping[str, PyFrame],
    groups: dict[str, ProcessGroup],
    facts: RankFacts,
) -> RankFacts:
    """The tables do not have the group yet."""
    heap, initialiser = view.heap, calls.get("init_process_group")
    frame = initialiser or calls["_new_process_group_helper"]
    variables = frame.variables
    if initialiser:
        thread.collective = Collective(JOINS_JOB, DEFAULT_GROUP)
        rank, size = (heap.integer(variables.get(name, 0)) for name in ("rank", "world_size"))
        if rank is not None and size is not None and 0 <= rank < size:
            facts = RankFacts(rank, size, facts.local_index)
    elif name := heap.text(variables.get("group_name", 0)):
        listed = map(heap.integer, heap.items(variables.get("global_ranks_in_group", 0)))
        members = tuple(rank for rank in listed if rank is not None)
        members = EVERY_RANK if len(members) == facts.world_size else members
        groups[name] = ProcessGroup(name, heap.text(variables.get("group_desc", 0)), members)
        thread.collective = Collective(JOINS_GROUP, name)
    if thread.frames[0].code.short_name in _WAIT_FOR_PEERS:  # some of these poll
        thread.reading = Reading("collective", attempt=digest(frame.address, thread.collective))
    return facts


def _spawn_index(view: View, frames: Sequence[PyFrame]) -> int | None:
    for frame in reversed(view.since_fork(frames)):
        if frame.code.short_name == "_wrap" and frame.code.file.endswith("/spawn.py"):
            return view.heap.integer(frame.variables.get("i", 0))
    return None


def _with_progress(view: View, facts: RankFacts, groups: dict[str, ProcessGroup]) -> RankFacts:
    try:
        recordings = recordings_in(view.interpreter.image, groups)
    except UnknownLayoutError:
        return replace(facts, groups=tuple(groups.values()), lacks_recorder=True)
    recorded: dict[str, ProcessGroup] = {}
    progress = (group for recording in recordings for group in recording.progress())
    # A group may have two backends, and the one with a pending call says more.
    for group in sorted(progress, key=lambda each: each.pending is None):
        recorded.setdefault(group.name, group)
    unrecorded = (group for name, group in groups.items() if name not in recorded)
    return replace(facts, groups=(*recorded.values(), *unrecorded))
