"""A name for a bug that stays the same from one report of it to the next.

It is made of the rule and of the functions in which the threads at fault stand. Lines, addresses,
threads that only queue, and frames that an optimiser or a tool may drop have no part in it.
"""

from hashlib import sha256

from triage.analysis.actors import Actor
from triage.explain import parts
from triage.explain.case import Case
from triage.names import bare_name, base_name, is_anonymous

_DIGITS = 16
_IN_PAGE = 0xFFF  # the part of an address that is the same in every run


def signature_of(case: Case, rule: str) -> str:
    places = sorted({_place_of(case, actor) for actor in case.actors})
    # A message in a log has no thread.
    text = "\n".join([rule, *(places or case.graph.snapshot.messages)])
    return sha256(text.encode(errors="replace")).hexdigest()[:_DIGITS]


def _place_of(case: Case, actor: Actor) -> str:
    """Where it waits and, if that is in a library, the user's call that led there."""
    indexes = (parts.site(case.graph, actor), parts.users_call(case.graph, actor))
    names = [_name_of(actor, index) for index in dict.fromkeys(indexes) if index is not None]
    if names and all(names):
        return " < ".join(names)
    # With no names, only the same build can be recognised.
    frames = [actor.frames[index] for index in actor.stack.own] or actor.frames
    return " ".join(f.function or f"{f.offset or (f.address or 0) & _IN_PAGE:x}" for f in frames)


def _name_of(actor: Actor, index: int) -> str:
    frame = actor.frames[index]
    if frame.python:  # only some tools show its class
        return f"{base_name(frame.file or '')}:{(frame.function or '').rpartition('.')[2]}"
    return "" if is_anonymous(frame) else bare_name(frame.function or "")
