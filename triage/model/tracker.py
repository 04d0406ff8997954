"""Many reports, sorted into bugs. `triage group` writes these records as its JSON."""

from msgspec import Struct


class Bug(Struct, frozen=True):
    signature: str
    rule: str
    summary: str  # of its surest report
    fix: str
    files: tuple[str, ...]


class LeftOver(Struct, frozen=True):
    file: str
    reason: str


class Tracker(Struct, frozen=True):
    groups: tuple[Bug, ...]  # the commonest first
    undiagnosed: tuple[LeftOver, ...]  # no finding and no lead
    unreadable: tuple[LeftOver, ...]
