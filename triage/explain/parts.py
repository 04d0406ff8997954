"""Finds a stack's frames by their part in a story, whoever wrote them."""

from collections.abc import Iterator
from itertools import groupby

from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.catalogue import Role
from triage.explain.libraries import library_of
from triage.model.kinds import LOCKS

_OWN_LOCKS = LOCKS - {"database-lock"}  # a driver only asks for that one on its caller's behalf
TOOLS: tuple[Role, ...] = ("cython", "pybind11", "nanobind", "pyo3")


def has_name(actor: Actor, index: int) -> bool:
    frame = actor.frames[index]
    return bool(frame.binding or (frame.function and not actor.stack.is_a(index, "glue")))


def site(graph: Graph, actor: Actor) -> int | None:
    """The frame that waits: a library's if the wait is its own affair, and else the program's."""
    if (owner := _tools_static(actor)) is not None:
        return owner
    place, inner = actor.stack.place, asker(actor)
    if inner is None or (place is not None and place <= inner):
        return place if place is None or has_name(actor, place) else border(actor) or place
    wait = graph.waits.get(actor)
    # The catalogue has words for locks such as logging's, whose callers say more than they do.
    wants_own_lock = actor.kind in _OWN_LOCKS and not (wait and wait.library_lock)
    wanted = (each for each in graph.held.get(actor, ()) if each.kind in _OWN_LOCKS)
    holds = (clue.frame for lock in wanted for clue in graph.best[lock] if clue.actor is actor)
    holds_own_lock = any(at is not None and at < (place or 0) for at in holds) and not actor.idle
    is_broken = actor.awaited is not None and actor.awaited.is_free
    return inner if place is None or wants_own_lock or holds_own_lock or is_broken else place


def _tools_static(actor: Actor) -> int | None:
    """The function of a binding tool's own, if the wait is for a static in it or beneath one."""
    stack = actor.stack
    guards = [stack.call.last + 1] if actor.kind == "guard" else []
    guards += (use.frame for use in actor.thread.locks if actor.thread.predicted)
    named = (i for i in guards if i < len(actor.frames) and has_name(actor, i))
    return next((i for i in named if stack.meanings[i].runtime and stack.is_a(i, *TOOLS)), None)


def asker(actor: Actor) -> int | None:
    """The Python frame that asks a lock, a queue or a future to wait."""
    stack = actor.stack
    if actor.awaited and actor.awaited.is_free:  # the fault is in the lock itself
        return next(_python_frames(actor), None)
    callers = (i for i in _python_frames(actor) if not stack.is_a(i, "primitive"))
    index = next(callers, None)
    return None if index is None or stack.is_a(index, "before-finalizing") else index


def border(actor: Actor) -> int | None:
    """The native function that Python called, beneath which the thread waits."""
    stack, python = actor.stack, actor.stack.interpreter_frame
    if python is None:
        return None
    inside = range(python - 1, stack.call.last, -1)
    if bound := [index for index in inside if actor.frames[index].binding]:
        return bound[0]
    if own := [index for index in inside if index in stack.own and has_name(actor, index)]:
        return own[0]
    # A module of the standard library counts as the interpreter.
    run = next(_native_runs(actor), [])
    is_innermost = bool(run) and run[0] < next(_python_frames(actor), len(actor.frames))
    return run[-1] if is_innermost and actor.kind == "mutex" else None


def border_beneath_callback(actor: Actor) -> int | None:
    """The native function that Python called, and that has called back into Python."""
    innermost = next(_python_frames(actor), len(actor.frames))
    runs = (run for run in _native_runs(actor) if run[0] > innermost and len(run) > 1)
    return next((run[-1] for run in runs), None)


def users_call(graph: Graph, actor: Actor, start: int = 0) -> int | None:
    """The innermost frame of the user's own code, from `start` outwards."""
    return next((index for index in users_frames(graph, actor) if index >= start), None)


def users_frames(graph: Graph, actor: Actor) -> Iterator[int]:
    process = graph.process_of(actor).facts
    named = (index for index in actor.stack.unwrapped if has_name(actor, index))
    return (index for index in named if library_of(actor, index, process) is None)


def earlier_entry(graph: Graph, actor: Actor) -> int | None:
    """A frame, beyond the user's call, of the very library that this call has entered."""
    process, entry = graph.process_of(actor).facts, border(actor)
    user = users_call(graph, actor)
    if entry is None or user is None or not (library := library_of(actor, entry, process)):
        return None
    beyond = (index for index in actor.stack.native if index > user)
    return next((index for index in beyond if library_of(actor, index, process) == library), None)


def callee(actor: Actor, taker: int) -> int | None:
    """The function that a frame has called, unless that is only the wait itself."""
    stack = actor.stack
    if taker in stack.own or not actor.frames[taker].python:
        return max((index for index in stack.work if index < taker), default=None)
    inside = (i for i in _python_frames(actor) if i < taker and not stack.is_a(i, "primitive"))
    return max(inside, default=None)


def called_by_binding(actor: Actor, binding: int) -> int | None:
    """The first function beneath a binding that its tool did not generate."""
    stack = actor.stack
    inside = (i for i in range(binding - 1, stack.call.last, -1) if has_name(actor, i))
    return next((i for i in inside if _is_called_by_hand(actor, i)), None)


def _is_called_by_hand(actor: Actor, index: int) -> bool:
    is_runtimes = index not in actor.stack.own and not actor.frames[index].module
    is_standard = (actor.frames[index].function or "").startswith("std::")
    return not (
        is_runtimes or is_standard or actor.stack.is_a(index, *TOOLS, "interpreter", "libc")
    )


def called_by(actor: Actor, stage: int) -> int | None:
    """The function that a finaliser's or a callback's frame is, or has called."""
    if actor.frames[stage].python:
        return stage
    inside = (i for i in _python_frames(actor) if i < stage and not actor.stack.is_a(i, "calls"))
    return max(inside, default=None)


def _python_frames(actor: Actor) -> Iterator[int]:
    return (index for index, frame in enumerate(actor.frames) if frame.python)


def _native_runs(actor: Actor) -> Iterator[list[int]]:
    """Each run of native frames that Python called, without those that only pass a call on."""
    stack, frames = actor.stack, actor.frames
    last = max(
        (i for i, f in enumerate(frames) if f.python or stack.is_a(i, "evaluator")), default=0
    )
    indexes = range(stack.call.last + 1, last)
    for is_python, run in groupby(
        indexes, lambda i: frames[i].python or stack.is_a(i, "evaluator")
    ):
        named = [i for i in run if has_name(actor, i) and not stack.is_a(i, "calls")]
        if named and not is_python:
            yield [index for index in named if not frames[index].guessed] or named
