"""Who runs the initialiser behind a static's guard or a once-flag."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength
from triage.analysis.grading import Basis
from triage.analysis.processes import MOST_WEIGHED, IndexedProcess, function_id, object_at
from triage.analysis.waits import Resource
from triage.model.snapshot import Frame
from triage.parse.frames.values import arguments

# A stripped initialiser is called within this many bytes after its guard is taken.
_CALL_REACH = 128


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    # Without libc's symbols, a once shows only as a call into libc.
    unnamed = resource.kind in ("unknown", "futex") and resource.first.stack.site == 1
    if resource.kind not in ("guard", "once") and not unnamed:
        return
    distinct = {waiter.stack: waiter for waiter in resource.waiters if waiter.stack.own}
    for waiter in list(distinct.values())[:MOST_WEIGHED]:
        for actor in (waiter,) if unnamed else dict.fromkeys([waiter, *process.weighed]):
            for index in actor.stack.own:
                also_waits = actor.kind == resource.kind and index == actor.stack.own[0]
                find = _past_guard if resource.kind == "guard" else _in_callback
                if not also_waits and (found := find(waiter, actor, index)):
                    strength, reason = found
                    if strength < Strength.HOLDS or actor.frames[index].guessed or unnamed:
                        yield Clue(resource, actor, Strength.RELATED, reason, index)
                    else:
                        yield Clue(resource, actor, strength, reason, index, Basis.SHOWN)


def _past_guard(waiter: Actor, actor: Actor, index: int) -> tuple[Strength, str] | None:
    site, frame = waiter.frames[waiter.stack.own[0]], actor.frames[index]
    name = waiter.name_at(waiter.stack.own[0])
    distance = (frame.address or 0) - (site.address or 0)
    if _is_same_function(frame, site) and (distance or not site.address or frame.inlined):
        before = frame.line and site.line and frame.line < site.line
        return None if before else (Strength.HOLDS, f"it is in {name}, past the guard")
    # gdb labels a pointer into a function's static as `<accessor()::name>`.
    this = arguments(actor.thread, index).get("this")
    if this and this.symbol and this.symbol.startswith(f"{site.function}("):
        return Strength.HOLDS, f"{actor.name_at(index)} is building a static of {name}"
    if not (function_id(site) or frame.function) and 0 < distance <= _CALL_REACH:
        return Strength.RELATED, f"{actor.name_at(index)} is a few instructions past the guard"
    return None


def _in_callback(waiter: Actor, actor: Actor, index: int) -> tuple[Strength, str] | None:
    site_index = waiter.stack.own[0]
    site, frame = waiter.frames[site_index], actor.frames[index]
    same_call = bool(site.address) and frame.address == site.address
    same_place = same_call or (waiter.kind == "once" and _is_same_function(frame, site))
    objects = {object_at(waiter, site_index), object_at(actor, index)} - {None}
    if not same_place or len(objects) > 1 or (inner := actor.stack.own_inside(index)) is None:
        return None
    machinery = actor.stack.meanings[inner + 1 : index]
    # GLib's once has no callback: the function that took it does the work itself.
    in_place = not same_call and frame.line != site.line and not machinery
    if in_place or any(each.waits == "once" or "libc" in each.roles for each in machinery):
        return Strength.HOLDS, f"it runs the once callback of {waiter.name_at(site_index)}"
    return None


def _is_same_function(frame: Frame, site: Frame) -> bool:
    return bool(function_id(site)) and function_id(frame) == function_id(site)
