"""`--audit-gil`: the waits that native code made with the GIL held."""

from collections import Counter
from collections.abc import Iterator

from triage.audit.frames import FrameReader
from triage.audit.records import Records
from triage.model.kinds import WaitKind
from triage.model.snapshot import Frame, Reading, Thread
from triage.parse.frames.interleave import interleaved

_KINDS: dict[int, WaitKind] = {0: "join", 1: "condition", 2: "future"}


class BlockingCalls:
    """Each process has its own addresses, so places are matched by the program's own frames."""

    def __init__(self) -> None:
        self._places: dict[object, tuple[WaitKind, tuple[Frame, ...]]] = {}
        self._hits: Counter[object] = Counter()

    def add(self, records: Records, reader: FrameReader) -> None:
        for call in records.blocking_calls:
            stack, kind = records.stack(call.stack), _KINDS.get(call.kind, "condition")
            native = reader.native(stack.native)
            own = [frame for frame in native if not reader.catalogue.meaning(frame).runtime]
            key = kind, *((frame.module, frame.address) for frame in own if frame.function)
            self._places.setdefault(key, (kind, interleaved(native, [reader.python(stack.python)])))
            self._hits[key] += call.hits

    def threads(self) -> Iterator[Thread]:
        """These waits have ended, so none of them can be part of a deadlock."""
        for key, hits in self._hits.most_common():
            kind, frames = self._places[key]
            yield Thread(
                frames=frames, gil="holds", reading=Reading(kind, external=True), hits=hits
            )
