"""The exception that a thread is handling, in an `except`, a `finally` or an `__exit__`."""

from collections.abc import Iterator

from triage.capture.python.view import View
from triage.capture.python.vm import layouts
from triage.model.job import Raised
from triage.model.snapshot import Frame
from triage.parse.job.exceptions import raised_through

_DEEPEST = 1000
_NO_ERRORS = ("GeneratorExit", "StopIteration")


def being_handled(view: View, stack_item: int) -> Raised | None:
    """A running generator has an item of its own, which leads to its caller's."""
    heap = view.heap
    is_old = heap.version < 11
    value, previous, traceback = (
        layouts.EXCEPTION_FIELDS_BEFORE_3_11 if is_old else layouts.EXCEPTION_FIELDS
    )
    for _ in range(_DEEPEST):
        error = heap.word(stack_item + value) if stack_item else 0
        if not stack_item or heap.is_a(error, "BaseException"):
            break
        stack_item = heap.word(stack_item + previous)
    if not heap.is_a(error, "BaseException") or heap.is_a(error, *_NO_ERRORS):
        return None
    frames = list(_frames(view, heap.field(error, traceback)))[::-1]
    arguments = heap.items(heap.field(error, layouts.EXCEPTION_ARGUMENTS), 2)
    message = next(filter(None, map(heap.text, arguments)), None)
    if message and heap.is_a(error, "KeyError"):
        message = repr(message)
    return raised_through(frames, heap.type_of(error).name.rpartition(".")[2], message)


def _frames(view: View, traceback: int) -> Iterator[Frame]:
    """Outermost first. `tb_lineno` is only computed on demand."""
    heap = view.heap
    for _ in range(_DEEPEST):
        if not heap.is_a(traceback, "traceback"):
            return
        traceback, frame, offset = heap.memory.unpack(
            layouts.TRACEBACK_FIELDS, traceback + heap.header
        )
        if found := view.frames.of_object(frame):
            code = found.code
            yield Frame(code.name, file=code.file, line=code.line(offset // 2) or None, python=True)
