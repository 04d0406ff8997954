"""Who runs the task, the future or the event loop that is waited for, or serves its pool."""

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Relation, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.snapshot import Awaited

# What a pool's own threads and workers wait on when they have nothing to do.
_POOLS_OWN = (
    "SimpleQueue", "multiprocessing.SimpleQueue", "multiprocessing.Pipe", "multiprocessing.Lock"
)  # fmt: skip


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    awaited = resource.awaited
    if resource.kind == "loop":
        task = resource.first.thread.task
        runner = process.by_tid[task.loop] if task else resource.first
        yield _read(resource, runner, "it runs that loop", relation="loop")
    elif awaited and (resource.kind == "worker" or (awaited.parts and awaited.sharers)):
        yield from _of_process_pool(resource, awaited, process)
    elif awaited and awaited.parts:
        yield from _of_parts(resource, awaited, process)


def _of_parts(resource: Resource, awaited: Awaited, process: IndexedProcess) -> Clues:
    found: list[Clue] = []
    is_whole = not awaited.external
    for key in awaited.parts:
        uses = [
            (a, use)
            for a, use in process.object_uses.get(key, ())
            if use.role in ("runs", "serves")
        ]
        has_idle_worker = any(use.role == "serves" and _rests(actor) for actor, use in uses)
        # Any worker will do for a queued future, which a wait for all of its parts cannot say.
        is_one_of_many = awaited.needs_all and len(uses) > 1 and any(a.can_go_on for a, _ in uses)
        is_whole &= bool(uses) and not has_idle_worker
        for actor, use in () if has_idle_worker or is_one_of_many else uses:
            found.append(_runner(resource, actor, use.role == "serves", use.frame))
    is_bare = awaited.parts == (awaited.key,) and awaited.kind == "future"
    if is_whole or (awaited.needs_all and found):
        yield from found
    elif found or not is_bare:
        reason = "it may be ended by work that is about to begin, or by a task that is not shown"
        yield unseen(resource, reason, Basis.READ)


def _runner(resource: Resource, actor: Actor, serves: bool, frame: int | None) -> Clue:
    if serves:
        reason = "the future is queued for its pool, whose workers are all busy"
        return Clue(resource, actor, Strength.HOLDS, reason, basis=Basis.SHOWN, relation="pool")
    if actor.thread.task:
        return _read(resource, actor, "it is that task")
    if frame is None:
        return _read(resource, actor, "its event loop is to do that", relation="loop")
    return _read(resource, actor, "it runs that future", frame)


def _read(
    resource: Resource,
    actor: Actor,
    reason: str,
    frame: int | None = None,
    relation: Relation | None = None,
) -> Clue:
    return Clue(resource, actor, Strength.HOLDS, reason, frame, Basis.READ, relation=relation)


def _of_process_pool(resource: Resource, awaited: Awaited, process: IndexedProcess) -> Clues:
    workers = process.sharers_of(resource)
    helpers = (a for key in awaited.parts for a, _ in process.object_uses.get(key, ()))
    members = [*helpers, *(worker.main for worker in workers if worker)]
    at_work = [member for member in members if not _rests(member)]
    for actor in at_work:
        is_on_it = actor.stack.unwrapped or actor.motion is Motion.MOVED or actor.kind != "io"
        strength = Strength.RELATED if is_on_it else Strength.PAUSED
        reason = "it is at work for that pool"
        yield Clue(resource, actor, strength, reason, basis=Basis.SHOWN, relation="pool")
    if awaited.external or None in workers:
        reason = "a worker process that was not captured may yet answer"
        yield unseen(resource, reason, Basis.SHOWN)
    elif not at_work:
        reason = awaited.loss or "every worker of the pool is idle, so none has the task"
        yield Clue(resource, None, Strength.HOLDS, reason, basis=Basis.SHOWN, absence="exited")


def _rests(member: Actor) -> bool:
    is_pools_own = member.awaited is not None and member.awaited.type in _POOLS_OWN
    waits_for_work = is_pools_own and member.kind != "pipe-write" and not member.stack.unwrapped
    return waits_for_work and member.motion is Motion.STILL
