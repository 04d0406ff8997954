"""Who holds the GIL, or keeps a free-threaded interpreter from pausing."""

from triage.analysis.crowd import Crowd
from triage.analysis.graph import Actor, Wanted
from triage.model import Confidence

_NO_RELEASE = "it went from Python into native code, and no frame shows that it released the GIL"


def infer_interpreter_holders(crowd: Crowd) -> None:
    for wanted in crowd.wanted:
        if all(actor.moving for actor in wanted.waiters) or wanted.holds:
            continue
        if wanted.kind == "gil":
            _infer_gil_holder(crowd, wanted)
        elif wanted.kind == "stop-world":
            _infer_unpaused(crowd, wanted)
        elif wanted.kind == "world-stopped":
            for actor in crowd.kinds:
                if actor.kind == "stop-world":
                    wanted.held_by(
                        actor, "likely", "it is stopping the world", actor.shape.wait.last
                    )


def _infer_gil_holder(crowd: Crowd, gil: Wanted) -> None:
    if labelled := next((actor for actor in crowd.kinds if actor.thread.gil == "holds"), None):
        gil.held_by(labelled, "proven", "the tool marks it as the holder", _caller(labelled))
        return
    others = [actor for actor in crowd.kinds if actor.wants is not gil and not actor.shape.idle]
    for actor in others:
        in_python = actor.shape.interpreted and not actor.shape.left_interpreter
        if in_python and actor.kind in ("running", "gil-handoff"):
            gil.held_by(actor, "likely", "it is running Python code", _caller(actor))
            return

    native = [actor for actor in others if actor.shape.left_interpreter]
    if freeing := [actor for actor in native if actor.shape.frees_object]:
        reason = "it is freeing a Python object, which happens with the GIL held"
        sure = len(freeing) == 1 and not any(
            a.kind == "running" for a in native if a not in freeing
        )
        gil.held_by(freeing[0], "likely" if sure else "possible", reason, _caller(freeing[0]))
    elif native:
        native.sort(key=_plausibility)
        holder = native[0]
        tied = len(holder.kin) > 1 or (
            native[1:] and _plausibility(native[1]) == _plausibility(holder)
        )
        sure = not tied and not _may_be_changing_hands(gil, others)
        gil.held_by(holder, "likely" if sure else "possible", _NO_RELEASE, _caller(holder))
    elif crowd.whole:
        _infer_by_elimination(gil, others)


def _infer_by_elimination(gil: Wanted, others: list[Actor]) -> None:
    """Nobody came from Python: a native thread took the GIL, or a waiter has it already."""
    foreign = [actor for actor in others if actor.shape.native and not actor.shape.interpreted]
    reentering = [actor for actor in gil.waiters if actor.shape.left_interpreter]
    if working := [actor for actor in foreign if actor.kind == "running"]:
        gil.held_by(working[0], "possible", "it is running, and may have taken the GIL")
    elif blocked := [actor for actor in foreign if actor.blocked_on_lock or actor.kind == "join"]:
        sure = len(foreign) == 1 and not _may_be_changing_hands(gil, others)
        reason = "no thread that came from Python can hold it, and taking it leaves no frame"
        gil.held_by(blocked[0], "likely" if sure else "possible", reason)
    elif reentering:
        alone = len(reentering) == 1 and not any(actor.active for actor in others)
        reason = "it came from Python, and no other thread can be the holder"
        gil.held_by(
            reentering[0], "likely" if alone else "possible", reason, _caller(reentering[0])
        )


def _plausibility(actor: Actor) -> int:
    """Lower is likelier. Code that sleeps or does I/O has usually released the GIL first."""
    if actor.kind == "running":
        return 0
    if actor.blocked_on_lock:
        return 1
    return 2 if actor.kind == "join" else 4 if actor.active else 3


def _may_be_changing_hands(gil: Wanted, others: list[Actor]) -> bool:
    """A dump can catch the instant after a healthy holder let go and before a waiter woke."""
    if any(actor.has("thread-exit") for actor in gil.waiters):
        return False
    roots = {_root(actor) for actor in gil.waiters} - {None}
    for actor in others:
        just_slept = actor.kind == "sleep" and actor.shape.interpreted and len(gil.waiters) == 1
        if just_slept or (actor.active and _root(actor) in roots):
            return True
    return False


def _root(actor: Actor) -> object:
    if not actor.shape.native:
        return None
    frame = actor.frames[actor.shape.native[-1]]
    return frame.function or (frame.address or 0) >> 8


def _caller(actor: Actor) -> int | None:
    python = (index for index in actor.shape.own if actor.frames[index].python)
    return next(python, actor.shape.interpreter_frame)


def _infer_unpaused(crowd: Crowd, pause: Wanted) -> None:
    attached = [
        actor
        for actor in crowd.kinds
        if actor.kind not in ("stop-world", "world-stopped")
        and (actor.shape.left_interpreter or (actor.shape.interpreted and actor.kind == "running"))
    ]
    if attached:
        actor = min(attached, key=_plausibility)
        confidence: Confidence = "likely" if len(attached) == 1 else "possible"
        reason = "it went from Python into native code, and no frame shows that it detached"
        pause.held_by(actor, confidence, reason, _caller(actor))
