"""A request or a job in flight is mid-task. A stream, a subscriber or a long poll is idle."""

from triage.analysis.stack import Stack
from triage.analysis.standing import Standing
from triage.model.kinds import Kind
from triage.model.snapshot import Awaited, Process, Thread

LONGEST_POLL = 120.0  # seconds; proxies end a request that is silent for longer
_READS: tuple[Kind, ...] = ("io", "receive", "socket-read")


def standing_in_service(
    thread: Thread, stack: Stack, kind: Kind, process: Process
) -> Standing | None:
    """Returns None where a service's facts say nothing."""
    if thread.query:
        return Standing.MID_TASK
    if stack.has("subscribes") and kind in _READS and not stack.in_stage:
        return Standing.IDLE
    has_borrowed = any(use.role == "borrows" for use in thread.uses)
    if has_borrowed and thread.reading and thread.reading.outbound:  # a client's call
        return Standing.MID_TASK
    if (request := thread.request) is None:
        return None
    holds_lock = any(use.role in ("holds", "took") for use in thread.uses)
    if request.is_job or holds_lock or stack.in_stage:
        return Standing.MID_TASK
    if request.is_stream:
        return Standing.IDLE if _awaits_news(thread, kind) else Standing.MID_TASK
    awaited = thread.awaits if request.name.startswith("GET ") and not process.deaths else None
    is_parked = awaited and kind == awaited.kind and _is_long_poll(awaited, stack)
    return Standing.IDLE if is_parked else Standing.MID_TASK


def _awaits_news(thread: Thread, kind: Kind) -> bool:
    """Whether a stream waits for something to send, or for its client."""
    if thread.awaits:
        return thread.awaits.is_flag or kind in ("item", "task")
    is_own_call = thread.reading is not None and thread.reading.outbound
    return kind in ("sleep", "spin") or (kind in _READS and not is_own_call)


def _is_long_poll(awaited: Awaited, stack: Stack) -> bool:
    """It waits for news that another part of the application publishes, when there is some.

    One that waits for a result has asked for it, or a caller like itself was to give it.
    """
    is_a_result = awaited.has_asked or awaited.private or awaited.loss
    if is_a_result or awaited.in_package or not awaited.signallers:
        return False
    own_functions = {(stack.frames[i].function or "").rpartition(".")[2] for i in stack.own}
    if not own_functions.isdisjoint(awaited.signallers):
        return False
    gives_up = awaited.timed and (awaited.timeout or 0) <= LONGEST_POLL
    has_subscribed = awaited.is_own or awaited.kind == "condition"
    return (awaited.is_flag or awaited.kind == "item") and (gives_up or has_subscribed)
