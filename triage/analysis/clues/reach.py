"""Who can still signal a Python object, by the references that its code can follow."""

from collections.abc import Iterator

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Relation, Strength, against, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import PIPES, TRAITS
from triage.model.snapshot import Action, Awaited, ObjectUse

_CLAIMS = ("holds", "took", "doubted", "runs", "serves", "borrows", "keeps")
_WAITS_FOR_OTHERS = ("join", "task", "future", "child", "worker")


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    awaited, waiter = resource.awaited, resource.first
    if awaited is None or resource.kind in (*PIPES, "worker", "task"):
        return
    if awaited.parts and awaited.sharers:  # a pool of processes
        return
    cancellers = list(_cancellers(resource, process))
    yield from cancellers
    # Without the source, a flag that is never set cannot be told from one whose setter has died.
    if waiter.awaits_shutdown or (awaited.is_flag and awaited.signallers is None):
        yield unseen(resource, "it may be meant to last until Ctrl-C, or until it is cancelled")
    elif awaited.private and TRAITS[resource.kind].signalled and not cancellers:
        reason = f"no other code has a reference to that {awaited.type}"
        yield Clue(resource, None, Strength.HOLDS, reason, basis=Basis.READ, absence="never")
    yield from _borrowers(resource, process)
    for each in (process, *process.sharers_of(resource)):
        if each is None or each.unlisted_tasks:
            yield unseen(
                resource, f"a {'task' if each else 'process'} that was not read may have it"
            )
        if each is not None:
            yield from _in_process(resource, awaited, each, is_own=each is process)
            yield from signal_handlers(resource, each, awaited.key, awaited.ended_by)


def _in_process(
    resource: Resource, awaited: Awaited, process: IndexedProcess, is_own: bool
) -> Clues:
    keys = {awaited.key, *awaited.parts}
    uses = [pair for key in keys for pair in process.object_uses.get(key, ())]
    claimants = {actor for actor, use in uses if use.role in _CLAIMS}
    able = {
        actor: use
        for actor, use in sorted(uses, key=lambda pair: pair[1].role == "can")
        if use.role in ("can", "may")
        and use.action == awaited.ended_by
        and not _waits_too(actor, resource)
    }
    # Each process counts how often it has taken such a lock, and a count would be a claim.
    is_counted = awaited.type == "multiprocessing.Lock" and bool(uses)
    for actor, use in able.items():
        yield _ability(resource, actor, use)
    for actor in (each for each in process.relevant if each not in able and each not in claimants):
        if _waits_too(actor, resource):
            yield against(resource, actor, "it waits for the same thing")
        elif actor.reach_known:
            yield against(resource, actor, "its code cannot reach that object")
        elif is_counted:
            yield against(resource, actor, "its process has not taken that lock")
        elif _may_hear_of_it(actor, resource, awaited):
            yield Clue(resource, actor, Strength.RELATED, "its event loop may hear of it")
        elif not is_own:
            strength = Strength.PAUSED if actor.idle or actor.sleeps else Strength.BUSY
            yield Clue(resource, actor, strength, "its process has that object")


def signal_handlers(
    resource: Resource,
    process: IndexedProcess,
    key: str,
    action: Action,
    basis: Basis = Basis.GUESSED,
) -> Clues:
    """A handler that does not seem to reach the object is unlikely, but still possible."""
    facts = process.facts
    if any((use.key, use.action) == (key, action) for use in facts.handler_uses or ()):
        yield unseen(resource, "a signal handler can end it", basis)
    elif facts.handlers:
        strength = Strength.PAUSED if facts.handler_uses is None else Strength.UNLIKELY
        yield unseen(resource, f"the process handles {facts.handlers[0]}", basis, strength)


def _waits_too(actor: Actor, resource: Resource) -> bool:
    """Whether it is blocked on the same thing, so that what it would do next is of no help."""
    if actor.can_go_on or _runs_loop(actor):
        return False
    if resource.kind == "room":  # what it would do next still shows who drains the queue
        return False
    ours, theirs = resource.awaited, actor.awaited
    if ours and theirs and (ours.key, ours.ended_by) == (theirs.key, theirs.ended_by):
        return True
    # Some pools give each of their waiters a future of its own.
    return actor.stack is resource.first.stack and actor.stack.has("lends")


def _runs_loop(actor: Actor) -> bool:
    return not actor.thread.task and actor.stack.has("event-loop")


def _ability(resource: Resource, actor: Actor, use: ObjectUse) -> Clue:
    """The clue on an actor whose code could end the wait."""
    only_at_shutdown = actor.awaits_shutdown and not actor.timed
    is_link = use.role == "can" and not only_at_shutdown
    is_link = is_link and not _has_nothing_to_give(actor, use, resource)
    relation: Relation | None = "loop" if _runs_loop(actor) and not actor.can_go_on else None
    where = f"{use.function}, which it can still run," if use.function else "code that it can run"
    reason = f"{where} {'reaches' if use.role == 'can' else 'may reach'} that object"
    # A timer may release a plain lock that it has not taken, or fail a future that it does not run.
    is_plain_lock = resource.awaited is not None and resource.awaited.is_plain_lock
    releases = (is_plain_lock or resource.kind == "future") and is_link and actor.can_go_on
    strength = Strength.RELATED if is_link else Strength.NEARBY
    return Clue(resource, actor, strength, reason, relation=relation, besides_holder=releases)


def _has_nothing_to_give(actor: Actor, use: ObjectUse, resource: Resource) -> bool:
    """Whether its code would only give back an item, a permit or a lock that it does not have."""
    if resource.kind in ("permit", "python-lock") and actor.kind in _WAITS_FOR_OTHERS:
        return True  # whoever starts the borrowers can reach their code, but has borrowed nothing
    if not actor.idle or actor.kind == "condition":  # those that share a condition wake each other
        return False
    is_back_at_the_queue = actor.awaited is not None and actor.awaited.key == use.key
    gives_back = use.action == "release" or resource.kind == "permit"
    return is_back_at_the_queue or (gives_back and not actor.sleeps)


def _may_hear_of_it(actor: Actor, resource: Resource, awaited: Awaited) -> bool:
    """A package's task mostly waits for what that package's callbacks bring from a socket."""
    task = resource.first.thread.task
    is_its_loop = task is not None and actor.thread.tid == task.loop
    return is_its_loop and awaited.in_package and resource.kind not in ("python-lock", "permit")


def _borrowers(resource: Resource, process: IndexedProcess) -> Iterator[Clue]:
    """Whoever is in a call of the package whose pool is dry has one of its connections."""
    if (index := resource.first.stack.find("lends")) is None:
        return
    installed, _, inside = (resource.first.frames[index].file or "").rpartition("-packages/")
    package = f"{installed}-packages/{inside.partition('/')[0]}/"
    for actor in (each for each in process.weighed if not each.stack.has("lends")):
        call = actor.frames[: actor.stack.site or 0]
        if any((frame.file or "").startswith(package) for frame in call):
            yield Clue(resource, actor, Strength.RELATED, f"it uses that pool in {actor.place}")


def _cancellers(resource: Resource, process: IndexedProcess) -> Iterator[Clue]:
    task = resource.first.thread.task
    for actor, use in process.object_uses.get(task.key, ()) if task else ():
        if use.action == "cancel" and actor.can_go_on:
            reason = "it may cancel that task"
            yield Clue(resource, actor, Strength.NEARBY, reason, besides_holder=True)
