"""Gathers the evidence on a knot, for `grading.grade` to weigh."""

from collections.abc import Sequence

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor, is_interruptible
from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.grading import Basis, Doubt, Evidence
from triage.analysis.graph import Graph
from triage.analysis.waits import Resource


def evidence_on_knot(
    resources: Sequence[Resource], actors: Sequence[Actor], clues: Sequence[Clue], graph: Graph
) -> Evidence:
    is_surely_stuck = graph.surely_stuck.issuperset(resources)
    doubts = set()
    if not is_surely_stuck:
        doubts.add(Doubt.OTHER_RELEASER)
    if not all(actor.is_surely_blocked for actor in actors):
        doubts.add(Doubt.WAIT_MAY_END)
    seen_once = any(actor.motion is not Motion.STILL for actor in actors)
    if seen_once and not _convinces_in_one_dump(resources, actors, clues):
        doubts.add(Doubt.JUST_WOKEN)
    # That nobody is left to release a resource is itself a guess, unless a clue says so.
    holds = [clue.basis for clue in clues] or [Basis.GUESSED]
    return Evidence(
        edges=(*holds, *(resource.basis for resource in resources)),
        doubts=frozenset(doubts),
        is_surely_stuck=is_surely_stuck,
        can_be_interrupted=any(_can_be_interrupted(actor, graph) for actor in actors),
    )


def _can_be_interrupted(actor: Actor, graph: Graph) -> bool:
    process = graph.process_of(actor)
    if actor.main and process.facts.handlers and is_interruptible(actor.kind, actor.stack):
        return True
    # Any thread may release a plain Lock, and one that runs may have it where we did not look.
    is_plain_lock = actor.awaited is not None and actor.awaited.is_plain_lock
    others = (other for other in process.relevant if other.can_go_on and other.stack.python)
    return is_plain_lock and not all(other.reach_known for other in others)


def _convinces_in_one_dump(
    resources: Sequence[Resource], actors: Sequence[Actor], clues: Sequence[Clue]
) -> bool:
    """A woken thread still looks blocked, so the stacks must show more than that all wait."""
    if any(actor.stack.call.by_name for actor in actors):
        return False
    if clues and all(clue.strength == Strength.HOLDS and clue.is_link for clue in clues):
        return True
    if any(actor.stack.call.passing for actor in actors):
        return False
    locks = [each for each in resources if each.kind in ("mutex", "read-lock", "write-lock")]
    if len(locks) > 1 and not all(lock.address or lock.library_lock for lock in locks):
        return False  # they may all be one lock, which has just been released
    # Threads that walk a chain of locks in one order all block in one function.
    sites = [actor.frames[index] for actor in actors for index in actor.stack.unwrapped[:1]]
    if locks and len({site.function or site.address for site in sites}) < len(sites):
        return False
    all_different_locks = len({lock.address for lock in locks}) == len(resources) > 1
    # Main threads join others all the time, so that edge says nothing by itself.
    return all_different_locks or any(c.is_link for c in clues if c.resource.kind != "join")
