"""Another thread is in the function, or the class, where the waiter blocks."""

from operator import attrgetter

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import MOST_WEIGHED, IndexedProcess, class_at, function_id, object_at
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS, TRAITS
from triage.model.snapshot import Frame

_call = attrgetter("function", "address", "line")


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    traits = TRAITS[resource.kind]
    if not (traits.lock or traits.signalled or resource.kind == "join"):
        return
    distinct = {waiter.stack: waiter for waiter in resource.waiters if not waiter.idle}
    for waiter in list(distinct.values())[:MOST_WEIGHED]:
        for site in waiter.stack.sites:
            yield from _same_class(resource, process, waiter, site)
            yield from _past_the_call(resource, process, waiter, site) if traits.lock else ()


def _past_the_call(resource: Resource, process: IndexedProcess, waiter: Actor, site: int) -> Clues:
    for actor, index in process.found_at("function", function_id(waiter.frames[site])):
        fellow_waiter = process.waits.get(actor) is resource
        if actor.stack is waiter.stack or (fellow_waiter and index in actor.stack.sites):
            continue
        if _is_past(actor, index, waiter.frames[site]) and _may_share(waiter, site, actor, index):
            reason = f"it is in {actor.name_at(index)}, past the call that takes it"
            strength = Strength.RELATED if actor.frames[index].guessed else Strength.PAST_THE_CALL
            yield Clue(resource, actor, strength, reason, index, by_name=waiter.stack.sites[site])


def _same_class(resource: Resource, process: IndexedProcess, waiter: Actor, site: int) -> Clues:
    for actor, index in process.others_at("class", class_at(waiter, site), resource):
        # Two threads that wait to be woken in one class are more often alike than opposed.
        both_asleep = TRAITS[resource.kind].signalled and TRAITS[actor.kind].signalled
        same_call = _call(actor.frames[index]) == _call(waiter.frames[site])
        is_peer = same_call and index in actor.stack.sites and not actor.can_go_on
        if is_peer or both_asleep or not _may_share(waiter, site, actor, index):
            continue
        # A thread that is joined may well be idle, but one that holds a lock seldom is.
        resting = actor.idle and (resource.kind != "join" or actor.can_go_on)
        reason = f"it is in {actor.name_at(index)}, of the same class as {waiter.name_at(site)}"
        strength = Strength.NEARBY if resting else Strength.RELATED
        yield Clue(resource, actor, strength, reason, index, by_name=waiter.stack.sites[site])


def _may_share(waiter: Actor, site: int, actor: Actor, index: int) -> bool:
    """Methods of two objects seldom share a lock."""
    ours, theirs = object_at(waiter, site), object_at(actor, index)
    return None in (ours, theirs) or ours == theirs


def _is_past(actor: Actor, index: int, site: Frame) -> bool:
    frame = actor.frames[index]
    if frame.line and site.line and frame.line != site.line:
        return frame.line > site.line
    waits_here = index in actor.stack.sites and actor.kind in LOCKS
    if frame.address is None or site.address is None:
        return not waits_here
    # Compilers reorder blocks, so a lower address only counts against a thread that also waits.
    return frame.address > site.address if waits_here else frame.address != site.address
