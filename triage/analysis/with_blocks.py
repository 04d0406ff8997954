"""Infers who holds a Python lock from the `with` blocks that each thread is inside."""

import re

from triage.analysis.crowd import Crowd
from triage.analysis.graph import Wanted

_TAKEN = re.compile(r"with ([\w.]+):|([\w.]+)\.acquire\(\)")


def infer_from_with_blocks(crowd: Crowd, wanted: Wanted) -> bool:
    waiter = wanted.waiters[0]
    site = next((waiter.frames[i] for i in waiter.shape.own if waiter.frames[i].python), None)
    taken = site and wanted.kind == "python-lock" and _TAKEN.match(site.source or "")
    if not (site and taken) or wanted.library_lock:
        return False
    expression = wanted.name = taken[1] or taken[2]
    holders = [
        (actor, index)
        for actor, index in crowd.inside_block(site.file, expression)
        # Waiting on a condition gives up its lock.
        if actor.kind != "condition"
    ]
    if not holders:
        return False
    actor, index = max(holders, key=lambda holder: (holder[0].active, holder[0] is not waiter))
    # `self.lock` may be another object's, which matters only while some thread can release ours.
    sure = "." not in expression or actor.active or not crowd.wakers
    reason = f"{actor.name_at(index)} is inside `with {expression}`"
    wanted.held_by(actor, "likely" if sure else "possible", reason, index)
    return True
