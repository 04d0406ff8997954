"""An exception and its traceback -> what a report says of it."""

from collections.abc import Sequence

from triage.masking import masked_command
from triage.model.job import Raised
from triage.model.snapshot import Frame
from triage.names import is_anonymous, is_in_package, shorten

_LONGEST_MESSAGE = 80


def raised_through(frames: Sequence[Frame], kind: str, message: str | None) -> Raised:
    """The frames are innermost first."""
    named = [frame for frame in frames if frame.function == "<module>" or not is_anonymous(frame)]
    own = (frame for frame in named if not _is_librarys(frame.file or ""))
    frame = next(own, named[0] if named else Frame())
    text = " ".join(masked_command(message or "").split())
    text = text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 1] + "…"
    return Raised(shorten(kind, 60), text or None, frame.function, frame.file, frame.line)


def _is_librarys(file: str) -> bool:
    return is_in_package(file) or "/lib/python3" in file or file.startswith("<frozen ")
