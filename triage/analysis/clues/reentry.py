"""Signs, in a waiter's own stack, that it already holds the lock that it waits for."""

import re
from itertools import dropwhile

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import MOST_WEIGHED, IndexedProcess, class_at, function_id, object_at
from triage.analysis.waits import Resource
from triage.model.kinds import LOCKS

_PREFIX = re.compile(r"(?!get_|set_|do_|on_|is_|run_)[a-z0-9]{2,}_(?=\w+$)")


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    if resource.kind not in LOCKS or process.catalogue.is_reentrant(resource.library_lock):
        return
    if resource.first.stack.has("recursive"):
        return
    distinct = {waiter.stack: waiter for waiter in resource.waiters}.values()
    # A condition wait that retakes its mutex has given that very mutex up.
    waiters = [w for w in distinct if w.stack.find("retakes", end=w.stack.call.last + 1) is None]
    for waiter in sorted(waiters, key=process.is_one_of_several)[:MOST_WEIGHED]:
        yield from _interrupted_libc(resource, waiter)
        for site in waiter.stack.sites:
            yield from _function_repeats(resource, waiter, site)
            yield from _called_back(resource, waiter, site)
    if resource.first.stack.call.polls and len(resource.waiters) > 1:
        for waiter in resource.waiters[:MOST_WEIGHED]:  # each may be trying for another lock
            reason = f"it polls in {waiter.place}, and may have another's lock"
            yield Clue(resource, waiter, Strength.SELF, reason)
    with_callers = [
        w for w in waiters if (w.main or not w.stack.at_top) and not process.is_one_of_several(w)
    ]
    if with_callers and not resource.shared:
        # A reader only queues behind a writer, so of the two it is the reader that holds the lock.
        waiter = max(with_callers, key=lambda w: (w.kind == "read-lock", len(w.stack.own)))
        if _runs_tasks(waiter) and not resource.awaited:
            reason = "a suspended task of its event loop could have taken it"
            yield Clue(resource, waiter, Strength.SELF, reason, relation="loop")
        elif (taker := _same_family(waiter)) is not None:
            reason = f"{waiter.name_at(taker)}, further out, is named like {waiter.place}"
            yield Clue(resource, waiter, Strength.SELF, reason, taker)
        else:
            reason = f"a caller of {waiter.place} could have taken it"
            yield Clue(resource, waiter, Strength.SELF, reason)


def _same_family(actor: Actor) -> int | None:
    """C has a prefix for a class. Finds where the stack, having left that, comes back to it."""
    prefixes = [(i, _PREFIX.match(actor.frames[i].function or "")) for i in actor.stack.work]
    if not prefixes or (own := prefixes[0][1]) is None or actor.frames[prefixes[0][0]].python:
        return None
    beyond = dropwhile(lambda pair: pair[1] and pair[1][0] == own[0], prefixes)
    return next((index for index, prefix in beyond if prefix and prefix[0] == own[0]), None)


def _runs_tasks(actor: Actor) -> bool:
    """Whether it runs an event loop in a language whose tasks can keep a lock over an await."""
    return actor.stack.has("event-loop") and (actor.stack.python or actor.stack.has("rust"))


def _interrupted_libc(resource: Resource, actor: Actor) -> Clues:
    """libc took the lock for a handler, and the signal came while the thread was in libc."""
    stack, signal = actor.stack, actor.stack.signal_frame
    if signal is None or signal + 1 >= len(actor.frames):
        return
    takes_own_lock = stack.find("programs-lock", end=signal) is None
    in_libc = sum(stack.is_a(index, "libc") for index in range(signal)) >= 2
    beneath = stack.meanings[signal + 1]
    was_at_work = "libc" in beneath.roles and beneath.waits in (None, "receive", "send", "disk")
    if takes_own_lock and in_libc and was_at_work:
        reason = f"the handler waits inside libc, and interrupted {actor.name_at(signal + 1)}"
        frame = next((index for index in stack.own if index > signal), signal + 1)
        yield Clue(resource, actor, Strength.HOLDS, reason, frame)


def _function_repeats(resource: Resource, actor: Actor, site: int) -> Clues:
    stack, frames, by_name = actor.stack, actor.frames, actor.stack.sites.get(site, False)
    function, spelling = function_id(frames[site]), frames[site].function
    for index in range(site + 1, len(frames)) if function else ():
        outer = frames[index]
        if outer.function != spelling or function_id(outer) != function or outer.guessed:
            continue
        name = actor.name_at(site)
        same_call = (outer.address, outer.line) == (frames[site].address, frames[site].line)
        if site < (stack.signal_frame or 0) < index:
            reason = f"{name} is on both sides of the signal frame"
            yield Clue(resource, actor, Strength.HOLDS, reason, index, by_name=by_name)
        # Plain recursion proves nothing: each level may lock another object.
        elif not (same_call or index == site + 1 or _on_other_objects(actor, site, index)):
            reason = f"{name} is further out in the same stack, past that call"
            yield Clue(resource, actor, Strength.PAST_THE_CALL, reason, index, by_name=by_name)
            return


def _called_back(resource: Resource, actor: Actor, site: int) -> Clues:
    """The stack leaves a class and comes back to it, as through a destructor or a callback."""
    stack, own_class, left = actor.stack, class_at(actor, site), False
    by_name, own = stack.sites.get(site, False), set(stack.own)
    has_destructor = stack.has("destructor")
    for index in range(site + 1, len(actor.frames)) if own_class else ():
        inside = index in own and class_at(actor, index) == own_class
        if not inside or (has_destructor and stack.is_a(index, "destructor")):
            left = True
        elif left and not (actor.frames[index].guessed or _on_other_objects(actor, site, index)):
            reason = f"{actor.name_at(index)}, further out, is of the same class, {own_class}"
            yield Clue(resource, actor, Strength.RELATED, reason, index, by_name=by_name)
            return


def _on_other_objects(actor: Actor, inner: int, outer: int) -> bool:
    return len({object_at(actor, inner), object_at(actor, outer)} - {None}) > 1
