"""A thread has a pointer to the resource, or to the object around it."""

from bisect import bisect_left
from collections import defaultdict
from functools import lru_cache

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, against
from triage.analysis.processes import MOST_WEIGHED, IndexedProcess
from triage.analysis.waits import Resource, wait_arguments
from triage.model.kinds import LOCKS
from triage.parse.frames.values import arguments, page_of, pages_pointed_to

_MEMBER_REACH, _FIELD_REACH = 512, 64  # how far past `this`, or another pointer, a lock may lie


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if resource.address is None or resource.kind not in (*LOCKS, "future"):
        return
    for actor, index, reason in _pointers(process).get(resource.address, [])[:MOST_WEIGHED]:
        # A thread that only starts and joins the others has pointers to all that they share.
        if process.waits.get(actor) is not resource and not actor.supervises:
            strength = Strength.NEARBY if actor.idle else Strength.RELATED
            yield Clue(resource, actor, strength, reason, index)
    for actor in process.weighed:
        released = next(wait_arguments(actor, "mutex"), None) if actor.kind == "condition" else None
        if released and released.number == resource.address:
            yield against(resource, actor, "it gave this mutex up to wait on a condition")


@lru_cache(maxsize=1)
def _pointers(process: IndexedProcess) -> dict[int, list[tuple[Actor, int | None, str]]]:
    locks = sorted({each.address for each in process.resources if each.address})
    pages = {page_of(max(lock - reach, 0)) for lock in locks for reach in (0, _MEMBER_REACH)}
    results = {each.address for each in process.resources if each.kind == "future" and each.address}
    found: dict[int, list[tuple[Actor, int | None, str]]] = defaultdict(list)
    for actor in process.relevant:
        for address, each in _mentions(actor, process, results).items():
            found[address].append((each, None, "its stack or registers point to it"))
        is_near = not pages.isdisjoint(pages_pointed_to(actor.thread, actor.stack.native))
        for index in actor.stack.native if is_near else ():
            for name, (pointer, _) in arguments(actor.thread, index).items():
                is_object = name in ("this", "self")
                first = bisect_left(locks, pointer)
                for address in locks[first : first + (8 if is_object else 1)]:
                    if address - pointer < (_MEMBER_REACH if is_object else _FIELD_REACH):
                        reason = f"it lies in `{name}` of {actor.name_at(index)}"
                        found[address].append((actor, index, reason))
    return found


def _mentions(actor: Actor, process: IndexedProcess, results: set[int]) -> dict[int, Actor]:
    """Workers with one stack run different tasks, so any of them may owe one of the results."""
    if actor.stack.in_idle_pool:
        return {}
    workers = process.alike(actor) if results else ()
    owed = {it: worker for worker in workers for it in worker.thread.mentions if it in results}
    return owed | dict.fromkeys(actor.thread.mentions, actor)
