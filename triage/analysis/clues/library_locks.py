"""A frame that only runs with a library's lock held, such as `dlopen` or `_int_malloc`."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.process_index import ProcessIndex
from triage.analysis.waits import Resource


def clues(resource: Resource, scene: ProcessIndex) -> Clues:
    lock = resource.library_lock
    for actor, index in scene.places("lock", lock):
        waits_for_it = scene.waits.get(actor) is resource
        if waits_for_it and actor.stack.is_a(index, "reentrant"):
            continue
        # There may be one such lock for each module or arena, and it may hold another one.
        wants_a_like_one = not waits_for_it and actor.stack.wanted_lock == lock
        strength = Strength.PAST_THE_CALL if wants_a_like_one else Strength.CERTAIN
        yield Clue(resource, actor, strength, f"{actor.name_at(index)} runs with it held", index)
