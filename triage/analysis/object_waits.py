"""What a wait on a Python object amounts to: its kind, and whether it is only rest."""

from triage.analysis.stack import Stack
from triage.catalogue import Catalogue
from triage.model.kinds import Kind
from triage.model.snapshot import Awaited, Frame, Thread

_PATIENT = 60.0  # seconds; to whoever watches it, a wait with a longer timeout hangs
HOLDING = ("holds", "took")


def kind_of(awaited: Awaited, thread: Thread, stack: Stack) -> Kind:
    """Semaphores, queues and conditions also serve as pools of things to borrow."""
    uses = (use for use in thread.uses if use.key == awaited.key and use.role != "may")
    gives_back = any(use.action == awaited.action for use in uses)
    if awaited.kind == "semaphore":
        return "permit" if gives_back or stack.statement.action == "with" else "semaphore"
    if stack.has("lends") and awaited.kind in ("item", "condition", "event", "future"):
        return "permit"
    if awaited.kind not in ("item", "condition"):
        return awaited.kind
    site = stack.own[:1]
    borrows = any(stack.is_a(index, "named-permit") for index in site) and not stack.at_top
    in_pool = gives_back and any(stack.is_a(index, "named-pool") for index in site)
    by_name = stack.call.kind if awaited.kind == "condition" else None
    return "permit" if borrows or in_pool else "room" if by_name == "room" else awaited.kind


def is_patient(awaited: Awaited) -> bool:
    return (awaited.timeout or 0) > _PATIENT


def holds_any(thread: Thread) -> bool:
    return any(use.role in HOLDING for use in thread.uses)


def is_parked(awaited: Awaited, stack: Stack, catalogue: Catalogue) -> bool:
    """It is meant to wait until Ctrl-C, a cancellation or the program's end."""
    is_bare_future = awaited.type == "asyncio.Future" and awaited.parts in ((), (awaited.key,))
    is_flag = awaited.kind in ("event", "condition") or is_bare_future
    unsignalled = awaited.private and awaited.signallers == ()
    if not is_flag:
        return unsignalled and awaited.kind in ("item", "semaphore") and not awaited.in_loop
    names = [Frame((awaited.name or "").rpartition(".")[2], python=True)]
    names += (stack.frames[index] for index in stack.own[:1])
    is_named = any("named-ending" in catalogue.meaning(each).roles for each in names[:1]) or any(
        "named-vigil" in catalogue.meaning(each).roles for each in names[1:]
    )
    return unsignalled or is_named or awaited.interruptible


def is_idle(awaited: Awaited, kind: Kind, thread: Thread, stack: Stack) -> bool:
    """It waits for its next piece of work."""
    if not stack.unwrapped:
        serves = stack.has("fetch") or (stack.in_idle_pool and not stack.is_helper)
        return serves or kind in ("item", "event", "condition", "pipe-read")
    in_stage = stack.in_destructor or stack.has("finalizing") or stack.signal_frame is not None
    blocks_loop = thread.task is None and stack.has("event-loop")
    if (holds_any(thread) and kind != "pipe-read") or in_stage or blocks_loop:
        return False
    has_source = awaited.signallers is not None
    if kind in ("item", "pipe-read") or (kind == "python-lock" and stack.has("fetch")):
        return awaited.in_loop if has_source else stack.in_serving_loop
    if kind == "event":
        return stack.in_serving_loop and (awaited.in_loop or awaited.timed or not has_source)
    if kind == "python-lock":
        is_bare = stack.statement.action == "acquire" and stack.at_top
        return is_bare and not (_is_paired(awaited, thread) or _has_another(awaited, thread))
    return kind in ("condition", "semaphore", "task") and stack.in_serving_loop


def _is_paired(awaited: Awaited, thread: Thread) -> bool:
    """A lock that its taker goes on to release is no signal."""
    return any(use.key == awaited.key and use.role == "can" for use in thread.uses)


def _has_another(awaited: Awaited, thread: Thread) -> bool:
    acquired = (use for use in thread.uses if (use.role, use.action) == ("doubted", "release"))
    return any(use.key != awaited.key for use in acquired)
