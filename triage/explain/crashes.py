"""Where a crash is said to have happened."""

from triage.analysis.actors import Actor
from triage.analysis.outcomes.crashes import Crash
from triage.names import is_anonymous


def path_to(actor: Actor, crash: Crash) -> list[int]:
    """The program's frames, from the crash outwards."""
    own = [index for index in actor.stack.own if index >= crash.frame]
    while own[1:] and _has_line_of(actor, own[0], own[1]):
        own.pop(0)
    return own


def site(actor: Actor, crash: Crash) -> int | None:
    """The program's innermost function that has a name."""
    named = [index for index in path_to(actor, crash) if actor.frames[index].function]
    outside_lambdas = (index for index in named if not is_anonymous(actor.frames[index]))
    return next(outside_lambdas, named[0] if named else None)


def _has_line_of(actor: Actor, index: int, caller: int) -> bool:
    """A debugger may give an inlined accessor its caller's line, and so make it the program's."""
    inner, outer = actor.frames[index], actor.frames[caller]
    is_same_line = bool(inner.line) and (inner.file, inner.line) == (outer.file, outer.line)
    return inner.inlined and is_same_line
