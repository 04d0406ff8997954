"""Who can still signal a Python object, by the references that its code can follow."""

from collections.abc import Iterator

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Duty, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import PIPES, TRAITS
from triage.model.snapshot import Awaited, ObjectUse

_CLAIMS = ("holds", "took", "doubted", "runs", "serves")


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    awaited = resource.awaited
    if awaited is None or resource.kind in (*PIPES, "worker", "task"):
        return
    if awaited.parts and awaited.sharers:  # a pool of processes
        return
    if resource.first.parked:
        reason = "it may be meant to last until Ctrl-C, or until it is cancelled"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
    cancellers = list(_cancellers(resource, scene))
    yield from cancellers
    if (
        awaited.private
        and TRAITS[resource.kind].signalled
        and not (resource.first.parked or cancellers)
    ):
        reason = f"no other code has a reference to that {awaited.type}"
        yield Clue(resource, None, Strength.CERTAIN, reason, read=True, absence="never")
    yield from _borrowers(resource, scene)
    for each in (scene, *scene.sharers_of(resource)):
        if each is None or each.unlisted_tasks:
            reason = f"a {'task' if each else 'process'} that was not read may have it"
            yield Clue(resource, None, Strength.PAUSED, reason, absence="unseen")
        if each is not None:
            yield from _in_process(resource, awaited, each, is_own=each is scene)


def _in_process(resource: Resource, awaited: Awaited, scene: ProcessIndex, is_own: bool) -> Clues:
    uses = [
        pair for key in {awaited.key, *awaited.parts} for pair in scene.object_uses.get(key, ())
    ]
    claimants = {actor for actor, use in uses if use.role in _CLAIMS}
    able = {
        actor: use
        for actor, use in sorted(uses, key=lambda pair: pair[1].role == "can")
        if use.role in ("can", "may") and use.action == awaited.action and _is_free(actor, resource)
    }
    # Each process counts how often it has taken such a lock, and a count would be a claim.
    is_counted = awaited.type == "multiprocessing.Lock" and bool(uses)
    for actor, use in able.items():
        yield _ability(resource, actor, use)
    for actor in (each for each in scene.distinct if each not in able and each not in claimants):
        if actor.is_followed or not _is_free(actor, resource):
            reason = "its code cannot reach that object"
            yield Clue(resource, actor, Strength.CERTAIN, reason, against=True)
        elif is_counted:
            reason = "its process has not taken that lock"
            yield Clue(resource, actor, Strength.CERTAIN, reason, against=True)
        elif _may_hear_of_it(actor, resource, awaited):
            yield Clue(resource, actor, Strength.RELATED, "its event loop may hear of it")
        elif not is_own:
            strength = Strength.PAUSED if actor.idle or actor.sleeps else Strength.BUSY
            yield Clue(resource, actor, strength, "its process has that object")
    if handled := handler_reason(scene, awaited.key, awaited.action):
        yield Clue(resource, None, Strength.PAUSED, handled, absence="unseen")


def handler_reason(scene: ProcessIndex, key: str, action: str) -> str | None:
    process = scene.process
    if process.handler_uses is None:
        return f"the process handles {process.handlers[0]}" if process.handlers else None
    can = any((use.key, use.action) == (key, action) for use in process.handler_uses)
    return "a signal handler can end it" if can else None


def _is_free(actor: Actor, resource: Resource) -> bool:
    """What a waiter would do next cannot help it, but it shows who drains a full queue."""
    ours, theirs = resource.awaited, actor.awaited
    waits_too = ours and theirs and (ours.key, ours.action) == (theirs.key, theirs.action)
    # Some pools give each of their waiters a future of its own.
    waits_too = waits_too or (actor.stack is resource.first.stack and actor.stack.has("lends"))
    return not waits_too or actor.can_go_on or resource.kind == "room" or _runs_loop(actor)


def _runs_loop(actor: Actor) -> bool:
    return not actor.thread.task and actor.stack.has("event-loop")


def _ability(resource: Resource, actor: Actor, use: ObjectUse) -> Clue:
    same = actor.awaited and actor.awaited.key == use.key
    # A worker that is back at the queue has no item to call done; nor has an idler a permit.
    gives_back = use.action == "release" or resource.kind == "permit"
    has_none = actor.idle and (same or (gives_back and not actor.sleeps))
    # Whoever starts the borrowers can reach their code, but has borrowed nothing.
    is_borrowed = resource.kind in ("permit", "python-lock")
    has_none |= is_borrowed and actor.kind in ("join", "task", "future", "child", "worker")
    only_at_end = actor.parked and not actor.timed
    is_tie = use.role == "can" and not only_at_end and not (has_none and actor.kind != "condition")
    strength = Strength.RELATED if is_tie else Strength.NEARBY
    duty: Duty | None = "loop" if _runs_loop(actor) and not actor.can_go_on else None
    where = f"{use.function}, which it can still run," if use.function else "code that it can run"
    reason = f"{where} {'reaches' if use.role == 'can' else 'may reach'} that object"
    return Clue(resource, actor, strength, reason, duty=duty)


def _may_hear_of_it(actor: Actor, resource: Resource, awaited: Awaited) -> bool:
    """A package's task mostly waits for what that package's callbacks bring from a socket."""
    task = resource.first.thread.task
    is_its_loop = task is not None and actor.thread.tid == task.loop
    return is_its_loop and awaited.in_package and resource.kind not in ("python-lock", "permit")


def _borrowers(resource: Resource, scene: ProcessIndex) -> Iterator[Clue]:
    """Whoever is in a call of the package whose pool is dry has one of its connections."""
    if (index := resource.first.stack.find("lends")) is None:
        return
    installed, _, inside = (resource.first.frames[index].file or "").rpartition("-packages/")
    package = f"{installed}-packages/{inside.partition('/')[0]}/"
    for actor in (each for each in scene.rivals if not each.stack.has("lends")):
        call = actor.frames[: actor.stack.site or 0]
        if any((frame.file or "").startswith(package) for frame in call):
            yield Clue(resource, actor, Strength.RELATED, f"it uses that pool in {actor.place}")


def _cancellers(resource: Resource, scene: ProcessIndex) -> Iterator[Clue]:
    task = resource.first.thread.task
    for actor, use in scene.object_uses.get(task.key, ()) if task else ():
        if use.action == "cancel" and actor.can_go_on:
            yield Clue(resource, actor, Strength.NEARBY, "it may cancel that task", read=True)
