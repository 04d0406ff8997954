"""Whom a join or an await is for, where that was not read."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    joiner = resource.first
    if resource.kind == "task":
        yield from _of_pasted_task(resource, process)
    if resource.kind != "join" or process.join_target(resource):
        return
    others = (a for a in process.weighed if not (a.main or a.thread.task or a in resource.waiters))
    for actor in others:
        if joiner.stack.has("joins-pool"):
            if actor.stack.has("pool") and not actor.idle:
                yield Clue(resource, actor, Strength.RELATED, "it runs a task of an executor")
        elif _began_in_file_of(actor, joiner):
            # One that sleeps or awaits input is more often a daemon that nobody joins.
            strength = Strength.NEARBY if actor.can_go_on else Strength.BUSY
            yield Clue(resource, actor, strength, f"it began in the same file as {joiner.place}")


def _of_pasted_task(resource: Resource, process: IndexedProcess) -> Clues:
    """A gather waits for all of its tasks, so one that cannot go on is enough to hold it up."""
    if (waiter := resource.first.thread.task) is None:
        return
    for actor in (each for each in process.weighed if each is not resource.first):
        if (task := actor.thread.task) and task.key == waiter.awaits_task:
            yield Clue(resource, actor, Strength.HOLDS, "the header names that task")
        elif task and task.is_gathered and waiter.awaits_gather and not actor.can_go_on:
            yield Clue(resource, actor, Strength.HOLDS, "it is one of the tasks of a gather")


def _began_in_file_of(actor: Actor, joiner: Actor) -> bool:
    """Python code mostly joins a thread in the module that started it."""
    if joiner.stack.site is None or not actor.stack.own:
        return False
    site, start = joiner.frames[joiner.stack.site], actor.frames[actor.stack.own[-1]]
    return site.python and start.python and site.file == start.file
