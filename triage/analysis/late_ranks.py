"""What keeps a rank from a collective, and whether it is on its way."""

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.waits import Resource
from triage.model.job import STORE

_LONGEST_CHAIN = 8


def chain_from(late: Actor, graph: Graph) -> list[Actor]:
    """It, whom it waits for, and so on, as far as the next collective."""
    chain = [late]
    while len(chain) < _LONGEST_CHAIN and (wait := graph.waits.get(chain[-1])):
        candidates = graph.releasers(wait)
        if chain[-1].stack.call.kind == "worker":  # as of a DataLoader
            candidates = [
                child.main for child in graph.process_of(chain[-1]).children
            ] or candidates
        following = [a for a in candidates if a not in chain and not _rests(a)]
        if wait.kind == "collective" or not following:
            break
        chain.append(max(following, key=_is_getting_on))
    return chain


def is_on_its_way(late: Actor, graph: Graph) -> bool:
    """To be idle, or to wait for input, is no reason while other ranks wait."""
    return any(map(_is_getting_on, chain_from(late, graph)))


def waits_for_ranks(actor: Actor, graph: Graph) -> bool:
    wait = graph.waits.get(actor)
    return bool(wait and wait.collective and wait.collective.operation != STORE)


def late_for(collective: Resource, graph: Graph) -> list[Actor]:
    """The absent ranks that are not on their way, and wait for no other rank."""
    attendance = graph.attendances[collective]
    absent = [rank.counterpart_of(collective.first) for rank in attendance.absent]
    late = [actor for actor in absent if not is_on_its_way(actor, graph)]
    if len(late) < len(absent) and (attendance.is_guess or not collective.needs_all):
        return []  # it may need only those that are on their way
    return [actor for actor in late if not _passes_it_on(actor, collective, graph)]


def will_be_joined(collective: Resource, graph: Graph) -> bool:
    """A rank that waits in another collective has to show a reason of its own."""
    attendance = graph.attendances[collective]
    if any(rank.is_transferring for rank in attendance.callers):
        return True
    if attendance.absent:
        return not late_for(collective, graph)
    # All have come. One that has come without waiting may have yet to do its part.
    in_it = set(attendance.callers)
    others = (rank.leader for rank in attendance.job.ranks if rank not in in_it)
    return not collective.first.is_held_up and any(a.motion is Motion.MOVED for a in others)


def _passes_it_on(absent: Actor, collective: Resource, graph: Graph) -> bool:
    wait = graph.waits.get(absent)
    if wait is None or wait.kind != "collective":
        return False
    is_served = graph.attendances[wait].absent and collective not in graph.stuck
    return waits_for_ranks(absent, graph) or bool(is_served)


def _rests(actor: Actor) -> bool:
    return actor.idle and actor.kind not in ("sleep", "join", "task")


def _is_getting_on(actor: Actor) -> bool:
    if actor.kind == "disk":
        return not actor.is_held_up
    if actor.kind in ("running", "sleep"):
        return True
    # A poll wakes by itself, which is no progress.
    return actor.motion is Motion.MOVED and not actor.timed and actor.kind != "spin"
