"""A traceback from a timeout's handler shows, beneath that, where the thread stood."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from triage.model.snapshot import Frame
from triage.parse.dump import Section, Stack

_HANDLERS = {
    "handle_abort": "gunicorn/workers/base.py",
    "handler": "pytest_timeout.py",
    "timeout_sigalrm": "pytest_timeout.py",
}


def is_timeout_handler(frame: Frame) -> bool:
    file = _HANDLERS.get(frame.function or "")
    return file is not None and (frame.file or "").endswith(file)


def drop_timeout_handlers(sections: Sequence[Section]) -> None:
    tracebacks = (s for section in sections for s in section.stacks if s.outermost_first)
    for stack in (each for each in tracebacks if each.tool == "python"):
        handlers = (i for i, frame in enumerate(stack.frames) if is_timeout_handler(frame))
        if (handler := next(handlers, None)) is None:
            continue
        if handler == 0 and stack.frames[1:]:
            _turn(stack)
        else:
            del stack.frames[handler:]
        stack.incidental, stack.is_overdue = False, True


def _turn(stack: Stack) -> None:
    """A log that lists its newest line first has each line of source above its frame."""
    stack.frames = [replace(f, source=above.source) for above, f in pairwise(stack.frames)]
    stack.outermost_first = False
