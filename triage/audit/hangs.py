"""A prediction -> the snapshot that its hang would give, for the analysis and the rules to read.

Its threads are numbered from 1, since one real thread may stand for two callers.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from triage.audit.frames import FrameReader
from triage.audit.orders import Order, Prediction
from triage.audit.records import IN_HANDLER, IS_MAIN_THREAD, TO_READ, LockKind, Request
from triage.hints.lock_statements import statements_before
from triage.hints.python_line import statement
from triage.model.kinds import WaitKind
from triage.model.snapshot import Awaited, Frame, LockUse, Predicted, Process, Reading, Thread
from triage.names import last_name
from triage.parse.frames.interleave import evaluators_in, interleaved

_WAITS: dict[int, WaitKind] = {
    LockKind.MUTEX: "mutex",
    LockKind.RWLOCK: "write-lock",
    LockKind.GUARD: "guard",
    LockKind.ONCE: "once",
    LockKind.LOADER: "mutex",
    LockKind.LIBRARY_LIST: "mutex",
    LockKind.GIL: "gil",
    LockKind.PYTHON_LOCK: "python-lock",
    LockKind.PYTHON_RLOCK: "python-lock",
    LockKind.THREAD: "join",
    LockKind.FUTURE: "future",
}
_PYTHON_TYPES: dict[int, str] = {
    LockKind.PYTHON_LOCK: "Lock",
    LockKind.PYTHON_RLOCK: "RLock",
    LockKind.FUTURE: "Future",
}
# What the real hang would have between a handler or a finaliser and the code that it interrupted.
_SIGNAL, _COLLECTOR = Frame("<signal handler called>", signal=True), Frame("gc_collect_main")
_CALLERS_COMPARED = 3


class _Taking(NamedTuple):
    """Where a thread took the lock that it holds."""

    position: int  # of the frame that is still on its stack
    frame: Frame  # as that frame stood then
    helper: Frame | None  # the function that it called to take the lock, which has returned


def hang_of(prediction: Prediction, reader: FrameReader) -> Process:
    orders = prediction.orders
    if prediction.shape == "interrupted":
        threads = [
            _with_other_holders(_interrupted(orders[0], orders[1], reader), orders[2:], reader)
        ]
    elif prediction.shape == "second-read":
        threads = [
            _thread(1, orders[0], orders[0].lock, 1, reader),
            _thread(2, orders[1], None, 1, reader),
        ]
    else:
        threads = [
            _thread(index + 1, order, orders[index - 1].lock, (index + 1) % len(orders) + 1, reader)
            for index, order in enumerate(orders)
        ]
    if prediction.assumption:  # then the thread that made an order says nothing
        threads = [_assumed(thread, prediction) for thread in threads]
    named = tuple(_named(thread, threads) for thread in threads)
    return Process(orders[0].records.pid, named, "audit")


def _assumed(thread: Thread, prediction: Prediction) -> Thread:
    predicted = replace(thread.predicted or Predicted(), assumption=prediction.assumption)
    return replace(thread, name=None, predicted=predicted)


def _thread(number: int, order: Order, held: int | None, owner: int, reader: FrameReader) -> Thread:
    records = order.records
    stack = records.stack(order.request.stack)
    native, python = reader.native(stack.native), reader.python(stack.python)
    taken = order.held.get(held or 0)
    earlier = _frames_of(order, taken, reader) if taken else ()
    frames = _in_call_order(native, python, earlier, reader)
    if stack.flags & IN_HANDLER:
        frames = (*frames, _SIGNAL)
    thread = _waiting(number, order, frames, owner, reader)
    is_static = taken is not None and records.lock(taken.lock).kind == LockKind.GUARD
    # A static belongs to the function that calls its guard, whoever wrote that.
    takers = range(1, len(earlier)) if is_static else _takers_in(earlier, reader)
    return (
        _holding(thread, order, taken, _taking(earlier, frames, takers), reader)
        if taken
        else thread
    )


def _interrupted(inner: Order, outer: Order, reader: FrameReader) -> Thread:
    top, bottom = _frames_of(inner, inner.request, reader), _frames_of(outer, outer.request, reader)
    is_handler = inner.records.stack_flags(inner.request.stack) & IN_HANDLER
    if inner.records.stack(inner.request.stack).python or not is_handler:
        # Only Python's frames were cut where the interruption began.
        last = max((i for i, frame in enumerate(top) if frame.python), default=None)
        top = top[: next(iter(evaluators_in(top)), len(top)) if last is None else last + 1]
    # The lock call itself has returned.
    bottom = bottom[next(iter(_takers_in(bottom, reader)), 0) :]
    frames = (*top, _SIGNAL if is_handler else _COLLECTOR, *bottom)
    thread = replace(_waiting(1, inner, frames, 1, reader), name=_name_of(outer))
    taking = _Taking(len(top) + 1, bottom[0], None) if bottom else None
    return _holding(thread, outer, outer.request, taking, reader)


def _with_other_holders(thread: Thread, others: Sequence[Order], reader: FrameReader) -> Thread:
    stacks = (_frames_of(order, order.request, reader) for order in others)
    places = dict.fromkeys(frames[i] for frames in stacks for i in _takers_in(frames, reader)[:1])
    predicted = replace(thread.predicted or Predicted(), also_held_in=tuple(places))
    return replace(thread, predicted=predicted)


def _frames_of(order: Order, request: Request, reader: FrameReader) -> tuple[Frame, ...]:
    stack = order.records.stack(request.stack)
    return interleaved(reader.native(stack.native), [reader.python(stack.python)])


def _in_call_order(
    native: list[Frame], python: list[Frame], earlier: Sequence[Frame], reader: FrameReader
) -> tuple[Frame, ...]:
    """The Python frames that were there when native code took a lock are outside that code."""
    outer = [frame for frame in earlier if frame.python]
    taking = _taking(earlier, native, _takers_in(earlier, reader))
    if taking is None or not outer:
        return interleaved(native, [python])
    inner = python[: max(0, len(python) - len(outer))]
    between = sum(index < taking.position for index in evaluators_in(native))
    return interleaved(native, [inner, *[[]] * (between - 1), outer] if between else [outer])


def _takers_in(frames: Sequence[Frame], reader: FrameReader) -> list[int]:
    """The frames that are more than a way of asking for a lock."""

    def is_taker(frame: Frame) -> bool:
        meaning = reader.catalogue.meaning(frame)
        if frame.python:
            return "primitive" not in meaning.roles
        return not meaning.runtime or "glue" in meaning.roles or bool(meaning.holds)

    return [index for index, frame in enumerate(frames) if is_taker(frame)]


def _taking(
    earlier: Sequence[Frame], frames: Sequence[Frame], takers: Sequence[int]
) -> _Taking | None:
    for then in takers:
        for now, frame in enumerate(frames):
            is_same = (frame.function, frame.module) == (
                earlier[then].function,
                earlier[then].module,
            )
            if is_same and _have_same_callers(earlier[then:], frames[now:]):
                helper = next((earlier[i] for i in takers if i < then and earlier[i].source), None)
                return _Taking(now, earlier[then], helper)
    return None


def _have_same_callers(one: Sequence[Frame], other: Sequence[Frame]) -> bool:
    def callers(frames: Sequence[Frame]) -> list[object]:
        alike = [frame for frame in frames[1:] if frame.python == frames[0].python]
        return [(f.function, f.line or f.address) for f in alike[:_CALLERS_COMPARED]]

    # A deep stack is cut short, so one may have fewer.
    return all(ours == theirs for ours, theirs in zip(callers(one), callers(other), strict=False))


def _waiting(
    number: int, order: Order, frames: tuple[Frame, ...], owner: int, reader: FrameReader
) -> Thread:
    records, lock = order.records, order.records.lock(order.lock)
    kind = "read-lock" if order.reads else _WAITS.get(lock.kind, "mutex")
    symbol = "dl_iterate_phdr" if lock.kind == LockKind.LIBRARY_LIST else None
    if lock.kind < LockKind.LIBRARY_LIST:
        symbol = (
            "_rtld_global"
            if lock.kind == LockKind.LOADER
            else reader.variable_at(records.modules, lock.address)
        )
    asker = next(iter(_takers_in(frames, reader)), None)
    expression = None if asker is None else _expression_at(frames[asker], reader)
    awaited = None
    if type_name := _PYTHON_TYPES.get(lock.kind):
        key = f"{records.pid}:{order.lock}"
        awaited = Awaited(
            kind, key, type_name, "resolve" if kind == "future" else "release", expression
        )
    return Thread(
        tid=number,
        name=_name_of(order),
        frames=frames,
        reading=Reading(kind, lock.address, symbol, owner=owner),
        awaits=awaited,
        predicted=Predicted(order.test, has_guessed_callers=bool(order.request.is_guessed)),
    )


def _holding(
    thread: Thread, order: Order, taken: Request, taking: _Taking | None, reader: FrameReader
) -> Thread:
    if taking is None:
        return thread
    use = LockUse(
        taking.position,
        "guarded",
        taking.frame.line,
        taking.frame.source,
        _expression_at(taking.helper or taking.frame, reader),
        order.records.lock(taken.lock).address,
        shared=bool(taken.mode & TO_READ),
    )
    predicted = replace(thread.predicted or Predicted(), taken_through=taking.helper)
    return replace(thread, locks=(use,), predicted=predicted)


def _expression_at(frame: Frame, reader: FrameReader) -> str | None:
    """How the source spells the lock, if the line takes just one."""
    if frame.python:
        return statement(frame.source).lock
    if not (frame.file and frame.line and frame.source):
        return None
    statements = statements_before(reader.path(frame.file), frame.line, in_closure=False)
    here = [each.expression for each in statements if each.line == frame.line]
    return here[0] if len(here) == 1 else None


def _named(thread: Thread, everyone: Sequence[Thread]) -> Thread:
    """Where its holder spells a Python lock otherwise, what the two have in common names it."""
    awaited, reading = thread.awaits, thread.reading
    if awaited is None or reading is None or reading.owner is None:
        return thread
    held_as = next((use.expression for use in everyone[reading.owner - 1].locks), None)
    name = awaited.name or held_as
    if name and held_as and name != held_as and last_name(name) == last_name(held_as):
        name = last_name(name)
    return replace(thread, awaits=replace(awaited, name=name))


def _name_of(order: Order) -> str | None:
    return "main" if order.records.lock(order.thread).flags & IS_MAIN_THREAD else None
