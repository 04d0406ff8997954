"""A frame that only runs with a library's lock held, such as `dlopen` or `_int_malloc`."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    lock = resource.library_lock
    for actor, index in process.found_at("lock", lock):
        waits_for_it = process.waits.get(actor) is resource
        if waits_for_it and actor.stack.is_a(index, "reentrant"):
            continue
        # There may be one such lock for each module or arena, and it may hold another one.
        wants_a_like_one = not waits_for_it and actor.stack.wanted_lock == lock
        reason = f"{actor.name_at(index)} runs with it held"
        if wants_a_like_one or actor.frames[index].guessed:
            yield Clue(resource, actor, Strength.PAST_THE_CALL, reason, index)
        else:
            yield Clue(resource, actor, Strength.HOLDS, reason, index, Basis.SHOWN)
