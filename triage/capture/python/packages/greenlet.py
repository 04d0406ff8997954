"""The frames of a suspended greenlet."""

from triage.capture.python.view import View
from triage.capture.python.vm.frames import Moved, PyFrame

_STATE = 16  # `pimpl`, after the header, in PyGreenlet from greenlet 2
_STATE_WORDS = 32  # its top frame object is the first one among these
_FRAME_DATA = 8  # PyFrameObject.f_frame, from 3.11
_LARGEST_STACK = 1 << 26


def with_greenlets(view: View, frames: list[PyFrame]) -> list[PyFrame]:
    """Puts a suspended greenlet's frames inside the coroutine that drives it, as in SQLAlchemy."""
    if not view.interpreter.module("greenlet"):
        return frames
    found: list[PyFrame] = []
    for frame in frames:
        values = frame.variables.values()
        greenlets = {each for each in values if view.heap.is_a(each, "greenlet.greenlet")}
        if len(greenlets) == 1 and "switch" in frame.code.names:
            found += suspended_frames(view, greenlets.pop())
        found.append(frame)
    return found


def state_of(view: View, greenlet: int) -> tuple[int, ...]:
    """The words of its C++ object, which has its parent, its saved stack and its top frame."""
    return view.heap.words(view.heap.field(greenlet, _STATE), _STATE_WORDS)


def suspended_frames(view: View, greenlet: int) -> list[PyFrame]:
    """One that runs, or has ended, has none."""
    heap, state = view.heap, state_of(view, greenlet)
    if not (top := next((word for word in state if heap.is_a(word, "frame")), 0)):
        return []
    first = heap.field(top, _FRAME_DATA) if heap.version >= 11 else top
    frames = view.frames.stack(first, _saved_stack(state))
    for frame in frames:
        frame.in_greenlet = True
    return frames


def _saved_stack(state: tuple[int, ...]) -> Moved | None:
    """From 3.12 some frames lie on the C stack, of which a suspended greenlet has a copy.

    StackState is: _stack_start, stack_stop, stack_copy, _stack_saved.
    """
    for start, stop, copy, size in zip(state, state[1:], state[2:], state[3:], strict=False):
        if start and copy and 0 < size <= min(stop - start, _LARGEST_STACK):
            return Moved(range(start, start + size), copy)
    return None
