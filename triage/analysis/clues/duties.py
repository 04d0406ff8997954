"""Whose job it is to end a wait that has no owner: a pool's, a loop's, the next stage's, exit's."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Duty, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    may_be_a_duty = TRAITS[resource.kind].signalled or is_exiting(resource.first)
    for actor in scene.rivals if may_be_a_duty else ():
        if duty := _duty(resource, actor, scene):
            yield Clue(resource, actor, Strength.BUSY, duty[1], duty=duty[0])
    if _needs_an_answer(resource.first):
        yield from _own_pool(resource, scene)
        yield from _colleagues(resource, scene)


def is_exiting(actor: Actor) -> bool:
    at_exit = actor.stack.has("exiting", "finalizing", "before-finalizing")
    return at_exit or (actor.stack.in_destructor and actor.kind == "join")


def _needs_an_answer(actor: Actor) -> bool:
    return TRAITS[actor.kind].signalled and actor.kind != "unknown" and not actor.idle


def _waits_at_exit_for(leaver: Actor, worker: Actor, scene: ProcessIndex) -> bool:
    awaits_work = (
        TRAITS[worker.kind].signalled and worker.kind != "unknown" and not worker.can_go_on
    )
    wait = scene.waits.get(leaver)
    if not (wait and awaits_work and is_exiting(leaver)) or worker.main or worker is leaver:
        return False
    if target := wait.kind == "join" and scene.joined_by(wait):
        return scene.waits.get(target) is scene.waits.get(worker)
    return wait.kind in ("join", "condition", "python-wait") and not worker.stack.in_idle_pool


def _duty(resource: Resource, actor: Actor, scene: ProcessIndex) -> tuple[Duty, str] | None:
    stack, is_waiter = actor.stack, scene.waits.get(actor) is resource
    if _waits_at_exit_for(actor, resource.first, scene):
        return "exit", "it is shutting down, so it would have to say stop"
    if _waits_at_exit_for(resource.first, actor, scene):
        return "exit", f"it waits in {actor.place}, and will not end by itself"
    if actor.idle or not _needs_an_answer(resource.first):
        return None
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


def _own_pool(resource: Resource, scene: ProcessIndex) -> Clues:
    stack = resource.first.stack
    in_own_loop = stack.task is not None and stack.own[-1] > stack.task
    named = stack.find("named-pool", start=(stack.site or 0) + 1) is not None
    calls_closure = stack.own and stack.find("callback", start=stack.own[0], end=stack.own[-1])
    alike = len(resource.waiters) > 1 and (resource.kind == "future" or calls_closure)
    in_pool = stack.has("pool") or in_own_loop or named or alike
    if not in_pool or _is_permit(resource) or resource.kind in ("barrier", "room"):
        return
    workers = [actor for actor, _ in scene.places("start", stack.start)]
    # An idle worker would have taken a queued task, unless it is of another pool with like code.
    one_is_idle = any(worker.idle for worker in workers) and len(resource.waiters) == 1
    for actor in () if one_is_idle else (worker for worker in workers if not worker.idle):
        strength = Strength.RELATED if actor.can_go_on else Strength.BUSY
        yield Clue(resource, actor, strength, "it is a busy worker of that pool", duty="pool")


def _colleagues(resource: Resource, scene: ProcessIndex) -> Clues:
    """Threads that do the same job, or run some task, and are not held up in the same way."""
    for actor, _ in scene.others(resource, "start", resource.first.stack.start):
        takes_part = resource.kind in ("barrier", "permit", "semaphore") and actor.sleeps
        if takes_part or not (actor.idle or actor.sleeps or TRAITS[actor.kind].signalled):
            yield Clue(resource, actor, Strength.RELATED, "it does the same job, and is further on")
    for actor in scene.rivals if resource.kind == "future" else ():
        elsewhere = actor.can_go_on or actor.stack.start != resource.first.stack.start
        if actor.stack.has("task") and not actor.idle and elsewhere:
            yield Clue(resource, actor, Strength.RELATED, f"it runs a task in {actor.place}")
