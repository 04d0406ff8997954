"""Whether a waiting actor is idle or in the middle of a task."""

from enum import Enum, auto

from triage.analysis.stack import Stack
from triage.catalogue import Catalogue
from triage.model.kinds import LOCKS, MID_TASK, TRAITS, Kind
from triage.model.snapshot import Awaited, Frame, Process, Thread


class Standing(Enum):
    IDLE = auto()  # it is at the top of a loop that takes work, or has nothing left to do
    UNCLEAR = auto()  # it waits further in, for something that an idle thread may also wait for
    MID_TASK = auto()  # it has begun something that it is expected to finish


def standing_of(thread: Thread, stack: Stack, kind: Kind) -> Standing:
    """Goes by the frames and the system call."""
    if stack.closer is not None and kind in ("io", "condition", "semaphore", "futex", "receive"):
        return Standing.MID_TASK
    is_hung_task = thread.unmoved_for and stack.has("kernel")
    if thread.is_overdue or is_hung_task:
        return Standing.MID_TASK
    is_unknown_call = thread.reading is not None and thread.reading.kind == "system-call"
    if _is_idle(stack, kind) and (stack.in_idle_pool or not is_unknown_call):
        return Standing.IDLE
    # On a connection that it made itself, a program reads to get the answer to a request.
    awaits_answer = stack.has("collects") or (thread.reading and thread.reading.outbound)
    if stack.mid_task or kind in MID_TASK or awaits_answer:
        return Standing.MID_TASK
    return Standing.UNCLEAR


def _is_idle(stack: Stack, kind: Kind) -> bool:
    if kind == "python-lock":  # the workers of a pool take turns to fetch from its queue
        return stack.in_idle_pool or (stack.has("fetch") and stack.in_serving_loop)
    if stack.in_idle_pool:
        return kind not in (*LOCKS, "gil", "device", "collective", "pipe-write", "socket-write")
    if stack.has("kernel"):  # its frames say nothing of how far the program has got
        return kind in ("io", "sleep")
    if kind == "join":
        return stack.at_top
    if kind == "io":
        return stack.task is None or not stack.has("task")
    if kind == "sleep" and stack.has("task"):
        return False
    is_watcher = any(stack.is_a(index, "named-watcher") for index in stack.own[-1:])
    if is_watcher and TRAITS[kind].serves and TRAITS[kind].signalled and not stack.mid_task:
        return stack.has("thread-root")
    shows_caller = bool(stack.own) or stack.rooted
    return TRAITS[kind].serves and stack.in_serving_loop and shows_caller


def standing_at_object(thread: Thread, stack: Stack, kind: Kind, awaited: Awaited) -> Standing:
    """Goes by the Python object that the actor waits on."""
    if _waits_for_work(thread, stack, kind, awaited):
        return Standing.IDLE
    if stack.mid_task or _holds_a_lock(thread):
        return Standing.MID_TASK
    if thread.task and awaited.in_package and kind not in ("python-lock", "permit"):
        return Standing.UNCLEAR  # packages also wait like this for what a socket brings
    # An item or an event that is waited for once, and not in a loop, is a result.
    is_result = kind in ("item", "event", "pipe-read") and awaited.signallers is not None
    is_result = is_result and not awaited.in_loop
    return Standing.MID_TASK if is_result or kind in MID_TASK else Standing.UNCLEAR


def _waits_for_work(thread: Thread, stack: Stack, kind: Kind, awaited: Awaited) -> bool:
    if not stack.unwrapped:  # it runs none of the program's code
        is_pools_worker = stack.has("fetch") or (stack.in_idle_pool and not stack.is_helper)
        return is_pools_worker or kind in ("item", "event", "condition", "pipe-read")
    blocks_loop = thread.task is None and stack.has("event-loop")
    if stack.in_stage or blocks_loop:
        return False
    if _holds_a_lock(thread) and kind != "pipe-read":  # a shared queue is read under its own lock
        return False
    if kind in ("item", "pipe-read") or (kind == "python-lock" and stack.has("fetch")):
        has_source_text = awaited.signallers is not None
        return awaited.in_loop if has_source_text else stack.in_serving_loop
    return kind in ("event", "condition", "semaphore", "task") and stack.in_serving_loop


def _holds_a_lock(thread: Thread) -> bool:
    return any(use.role in ("holds", "took") for use in thread.uses)


def awaits_shutdown(awaited: Awaited, stack: Stack, process: Process, catalogue: Catalogue) -> bool:
    """Whether the wait is meant to last until Ctrl-C, a cancellation or the program's end."""
    is_never_signalled = awaited.private and awaited.signallers == ()
    if not awaited.is_flag:
        return is_never_signalled and awaited.kind in ("item", "semaphore") and not awaited.in_loop
    if is_never_signalled or awaited.interruptible:
        return True
    variable = Frame((awaited.name or "").rpartition(".")[2], python=True)
    is_named_so = "named-ending" in catalogue.meaning(variable).roles or any(
        stack.is_a(index, "named-vigil") for index in stack.own[:1]
    )
    # The name says what the event is for, but not that anyone is left to set it.
    can_be_told = bool(process.handlers) or not process.deaths
    return is_named_so and can_be_told
