"""Infers who holds a Python lock from the `with` blocks that each thread is inside."""

from triage.analysis.crowd import Crowd
from triage.analysis.graph import Wanted


def infer_from_with_blocks(crowd: Crowd, wanted: Wanted) -> bool:
    waiter = wanted.waiters[0]
    if wanted.kind != "python-lock" or wanted.library_lock or not waiter.shape.python_lock:
        return False
    file, expression = waiter.shape.python_lock
    # Waiting on a condition gives up its lock.
    holders = [each for each in crowd.inside_block(file, expression) if each[0].kind != "condition"]
    if not holders:
        return False
    actor, index = max(holders, key=lambda holder: (holder[0].active, holder[0] is not waiter))
    # `self.lock` may be another object's, which matters only while some thread can release ours.
    sure = "." not in expression or actor.active or not crowd.wakers
    reason = f"{actor.name_at(index)} is inside `with {expression}`"
    wanted.held_by(actor, "likely" if sure else "possible", reason, index)
    return True
