"""Whom a join is for, where the dump does not name the thread."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    joiner = resource.first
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


def _began_in_file_of(actor: Actor, joiner: Actor) -> bool:
    """Python code mostly joins a thread in the module that started it."""
    if joiner.stack.site is None or not actor.stack.own:
        return False
    site, start = joiner.frames[joiner.stack.site], actor.frames[actor.stack.own[-1]]
    return site.python and start.python and site.file == start.file
