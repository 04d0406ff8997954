"""A thread that is shutting the program down, and a worker that waits to be told to stop."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    waiter = resource.first
    if TRAITS[resource.kind].lock and waiter.stack.has("others-ended"):
        reason = "Windows has ended the other threads, and their locks stay held"
        yield Clue(resource, None, Strength.RELATED, reason, absence="exited")
    if not (TRAITS[resource.kind].signalled or waiter.is_exiting):
        return
    for actor in process.weighed:
        if _waits_at_exit_for(actor, waiter, process):
            reason = "it is shutting down, so it would have to say stop"
            yield Clue(resource, actor, Strength.BUSY, reason, relation="exit")
        elif _waits_at_exit_for(waiter, actor, process) and not actor.can_go_on:
            reason = f"it waits in {actor.place}, and will not end by itself"
            yield Clue(resource, actor, Strength.BUSY, reason, relation="exit")


def _waits_at_exit_for(leaver: Actor, worker: Actor, process: IndexedProcess) -> bool:
    wait, workers_wait = process.waits.get(leaver), process.waits.get(worker)
    if not (wait and workers_wait and leaver.is_exiting) or worker.main or worker is leaver:
        return False
    if not TRAITS[worker.kind].signalled or worker.kind == "unknown":
        return False
    if target := wait.kind == "join" and process.join_target(wait):
        return process.waits.get(target) is workers_wait
    return wait.kind in ("join", "condition", "python-wait") and not worker.stack.in_idle_pool
