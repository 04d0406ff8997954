"""The page's addresses of threads and frames."""

from triage.model.diagnosis import ThreadRef


def address(ref: ThreadRef) -> str:
    return f"#thread={ref.process}.{ref.thread}"


class Links:
    """Remembers what was linked to, so that the page can be sure to hold it."""

    def __init__(self) -> None:
        self.targets: dict[ThreadRef, set[int]] = {}
        self.reasons: dict[str, int] = {}

    def to(self, ref: ThreadRef, frame: int | None = None, reason: str | None = None) -> str:
        frames, link = self.targets.setdefault(ref, set()), address(ref)
        if frame is not None:
            frames.add(frame)
            link += f"&frame={frame}"
        if reason:
            link += f"&why={self.reasons.setdefault(reason, len(self.reasons))}"
        return link
