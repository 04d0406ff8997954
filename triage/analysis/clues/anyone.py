"""Where no fact names the releasers, anyone may be one, also someone that no stack shows."""

from collections.abc import Iterator

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    waiter, traits = resource.first, TRAITS[resource.kind]
    if not traits.across:
        for each in filter(None, (process, *process.sharers_of(resource))):
            yield from _actors_of(each, resource)
        yield from (unseen(resource, reason) for reason in _out_of_sight(resource, process))
    has_no_owner = traits.signalled or traits.by_handler or waiter.stack.call.by_name
    if has_no_owner and waiter.motion is Motion.SEEN_ONCE:
        reason = "one capture cannot show that it has not just been woken"
        yield Clue(resource, None, Strength.PAUSED, reason, absence="woken")


def _actors_of(process: IndexedProcess, resource: Resource) -> Clues:
    for actor in process.weighed:
        if not _is_ruled_out(actor, resource):
            yield Clue(resource, actor, Strength.UNLIKELY, "nothing rules it out")
    if len(process.weighed) < len(process.relevant):
        is_searched = resource.awaited and process.is_reach_known
        strength = Strength.UNLIKELY if is_searched else Strength.PAUSED
        yield unseen(resource, "there are too many threads to weigh them all", strength=strength)


def _is_ruled_out(actor: Actor, resource: Resource) -> bool:
    """Whether its stack shows that it cannot be the owner. No stack shows who would signal."""
    stack = actor.stack
    if resource.kind == "join":
        return actor.main or actor.thread.task is not None
    if actor is resource.first and stack.has("recursive") and resource.kind == "mutex":
        return True
    if resource.kind == "gil" and stack.interpreted and not stack.left_interpreter:
        return actor.kind not in ("running", "unknown")  # CPython lets go before it blocks
    return TRAITS[resource.kind].owned and stack.in_idle_pool


def _out_of_sight(resource: Resource, process: IndexedProcess) -> Iterator[str]:
    facts = process.facts
    if not facts.complete:
        yield "this dump may not show every thread"
    yield from (f"{lack} could not be read" for lack in facts.unread)
    if resource.kind == "unknown":
        yield "the dump does not show what the call waits for"
    stack = resource.first.stack
    if stack.has("windows") and TRAITS[resource.kind].signalled:
        yield "a stack from Windows does not show whether it has a timeout"
    elif stack.has("any-handle") and resource.kind == "futex":
        yield "only the program's own stack says what it waits for"
    if resource.shared:
        yield "another process may share it"
    if resource.awaited is None:  # for a Python object, reach.py weighs the handlers
        if facts.handlers and _handler_may_end(resource):
            yield f"the process handles {facts.handlers[0]}"
        if _may_await_ctrl_c(resource.first, process.main):
            yield "Python's main thread may be waiting for Ctrl-C"


def _handler_may_end(resource: Resource) -> bool:
    waiter, stack = resource.first, resource.first.stack
    traits = TRAITS[stack.plain_call.kind if stack.call.by_name else resource.kind]
    # Python's handlers run as ordinary code. Others do what they must not, to wake a resting main.
    in_python = stack.interpreted and not stack.left_interpreter
    is_meant = (in_python and traits.serves) or (waiter.main and not stack.mid_task)
    return traits.by_handler or (traits.signalled and is_meant)


def _may_await_ctrl_c(waiter: Actor, main: Actor) -> bool:
    stack = waiter.stack
    waits_for_flag = stack.python and stack.plain_call.kind == "condition"
    holds_up_main = main is waiter or (main.kind == "join" and waiter.idle)
    return waits_for_flag and holds_up_main and not (stack.left_interpreter or main.stack.mid_task)
