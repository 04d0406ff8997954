"""The frames of a greenlet that a coroutine drives, as SQLAlchemy's asyncio layer does."""

from itertools import pairwise

from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame

_STATE = 16  # `pimpl`, after the header, in PyGreenlet from greenlet 2
_STATE_WORDS = 24  # its top frame object is the first one among these
_FRAME_DATA = 8  # PyFrameObject.f_frame, from 3.11
_LARGEST_FRAME = 1 << 14


def with_greenlets(view: View, frames: list[PyFrame]) -> list[PyFrame]:
    """Puts each suspended greenlet's frames inside the coroutine that has it."""
    if not view.interpreter.module("greenlet"):
        return frames
    found: list[PyFrame] = []
    for frame in frames:
        values = frame.variables.values()
        greenlets = {each for each in values if view.heap.is_a(each, "greenlet.greenlet")}
        if len(greenlets) == 1 and "switch" in frame.code.names:
            found += _suspended_frames(view, greenlets.pop())
        found.append(frame)
    return found


def _suspended_frames(view: View, greenlet: int) -> list[PyFrame]:
    """One that runs, or has ended, has none."""
    heap = view.heap
    state = heap.words(heap.field(greenlet, _STATE), _STATE_WORDS)
    if not (top := next((word for word in state if heap.is_a(word, "frame")), 0)):
        return []
    frames = view.frames.stack(heap.field(top, _FRAME_DATA) if heap.version >= 11 else top)
    # From 3.12 a call from native code is linked through the C stack, which is another's by now.
    for count, (inner, outer) in enumerate(pairwise(frames), 1):
        if heap.version >= 12 and not 0 < inner.address - outer.address < _LARGEST_FRAME:
            frames = frames[:count]
            break
    for frame in frames:
        frame.in_greenlet = True
    return frames
