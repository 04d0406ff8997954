"""A Python thread inside `with` on the expression that the waiter's line takes."""

from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.hints.python_line import statement


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    stack = resource.first.stack
    expression = stack.statement.lock
    if resource.kind != "python-lock" or resource.library_lock or expression is None:
        return
    if resource.awaited:  # the objects themselves were read
        return
    file = next(frame.file for frame in stack.frames if frame.python)
    for actor, index in process.found_at("with", (file, expression)):
        gave_it_up = statement(actor.frames[actor.stack.own[0]].source) == ("wait", expression)
        if not gave_it_up:
            reason = f"{actor.name_at(index)} is inside `with {expression}`"
            yield Clue(resource, actor, Strength.PAST_THE_CALL, reason, index)
