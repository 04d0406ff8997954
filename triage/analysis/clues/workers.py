"""Whose job it is to end a wait that has no owner: a pool's, a loop's, or the next stage's."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Relation, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    waiter = resource.first
    if not TRAITS[resource.kind].signalled or resource.kind == "unknown" or waiter.idle:
        return
    for actor in process.weighed:
        if not actor.idle and (found := _relation(resource, actor, process)):
            yield Clue(resource, actor, Strength.BUSY, found[1], relation=found[0])
    yield from _own_pool(resource, process)
    yield from _colleagues(resource, process)


def _relation(
    resource: Resource, actor: Actor, process: IndexedProcess
) -> tuple[Relation, str] | None:
    stack, is_waiter = actor.stack, process.waits.get(actor) is resource
    if actor.kind == resource.kind == "room" and not is_waiter:
        return "queue", f"it passes items on in {actor.place}, so it may also take them"
    if actor.kind == resource.kind and _is_permit(resource):
        return "permit", f"it asks for one in {actor.place}, and may have one already"
    loop = stack.find("event-loop", "named-event-loop", start=(stack.site or 0) + 1)
    if loop is not None and stack.own and (is_waiter or resource.kind == "future"):
        return "loop", f"it runs an event loop, in {actor.name_at(loop)}"
    return None


def _is_permit(resource: Resource) -> bool:
    """A semaphore is also used as a signal, but then seldom by several threads at one place."""
    several = len(resource.waiters) > 1 and not resource.first.stack.has("pool")
    in_python = resource.first.stack.python and not resource.shared
    return resource.kind == "permit" or (resource.kind == "semaphore" and (several or in_python))


def _own_pool(resource: Resource, process: IndexedProcess) -> Clues:
    stack = resource.first.stack
    in_own_loop = stack.task is not None and stack.own[-1] > stack.task
    named = stack.find("named-pool", start=(stack.site or 0) + 1) is not None
    calls_closure = stack.own and stack.find("callback", start=stack.own[0], end=stack.own[-1])
    alike = len(resource.waiters) > 1 and (resource.kind == "future" or calls_closure)
    in_pool = stack.has("pool") or in_own_loop or named or alike
    if not in_pool or _is_permit(resource) or resource.kind in ("barrier", "room"):
        return
    workers = [actor for actor, _ in process.found_at("start", stack.start)]
    # An idle worker would have taken a queued task, unless it is of another pool with like code.
    one_is_idle = any(worker.idle for worker in workers) and len(resource.waiters) == 1
    for actor in () if one_is_idle else (worker for worker in workers if not worker.idle):
        strength = Strength.RELATED if actor.can_go_on else Strength.BUSY
        yield Clue(resource, actor, strength, "it is a busy worker of that pool", relation="pool")


def _colleagues(resource: Resource, process: IndexedProcess) -> Clues:
    """Threads that do the same job, or run some task, and are not held up in the same way."""
    for actor, _ in process.others_at("start", resource.first.stack.start, resource):
        takes_part = resource.kind in ("barrier", "permit", "semaphore") and actor.sleeps
        if takes_part or not (actor.idle or actor.sleeps or TRAITS[actor.kind].signalled):
            yield Clue(resource, actor, Strength.RELATED, "it does the same job, and is further on")
    for actor in process.weighed if resource.kind == "future" else ():
        elsewhere = actor.can_go_on or actor.stack.start != resource.first.stack.start
        if actor.stack.has("task") and not actor.idle and elsewhere:
            yield Clue(resource, actor, Strength.RELATED, f"it runs a task in {actor.place}")
