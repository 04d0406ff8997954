"""A name for a bug that stays the same from one report of it to the next.

It is made of the functions in which the threads at fault stand. Lines, addresses, threads that only
queue, and the runtime's frames, which differ from tool to tool, have no part in it.
"""

from collections.abc import Iterable
from hashlib import sha256

from triage.analysis.actors import Actor
from triage.explain import parts
from triage.explain.case import Case
from triage.names import bare_name, base_name, is_anonymous

_DIGITS = 16
_IN_PAGE = 0xFFF  # the part of an address that is the same in every run


def signature_of(case: Case, rule: str) -> str:
    places = sorted({_place_of(case, actor) for actor in _distinct_actors(case)})
    # Several places tell a bug well enough, and a dump that shows less may give it another rule.
    # One place is also told by its caller, and a message in a log has no place.
    if len(places) < 2:
        places += (
            [rule, *map(_caller_of, case.actors[:1])] if places else case.graph.snapshot.messages
        )
    text = "\n".join(places)
    return sha256(text.encode(errors="replace")).hexdigest()[:_DIGITS]


def _distinct_actors(case: Case) -> Iterable[Actor]:
    """One for each stack. A cycle can have thousands of threads."""
    return {(actor.stack, actor.kind): actor for actor in case.actors}.values()


def _place_of(case: Case, actor: Actor) -> str:
    """Where it waits and, if that is in a library, the user's call that led there."""
    indexes = (parts.site(case.graph, actor), parts.users_call(case.graph, actor))
    names = [_name_of(actor, index) for index in dict.fromkeys(indexes) if index is not None]
    if names and all(names):
        return " < ".join(names)
    stack, thread = actor.stack, actor.thread
    if stack.interpreted and not (stack.python or stack.own):
        # Without Python's frames any two bugs look alike, so it only matches this very dump.
        return repr((thread.tid, thread.pthread, [frame.address for frame in actor.frames]))
    # With no names, only the same build can be recognised.
    frames = [actor.frames[index] for index in stack.own] or actor.frames
    return " ".join(f.function or f"{f.offset or (f.address or 0) & _IN_PAGE:x}" for f in frames)


def _caller_of(actor: Actor) -> str:
    names = (_name_of(actor, index) for index in actor.stack.work if parts.has_name(actor, index))
    return "".join(list(dict.fromkeys(filter(None, names)))[1:2])


def _name_of(actor: Actor, index: int) -> str:
    frame = actor.frames[index]
    if frame.python:  # only some tools show its class
        return f"{base_name(frame.file or '')}:{(frame.function or '').rpartition('.')[2]}"
    return "" if is_anonymous(frame) else bare_name(frame.function or "")
