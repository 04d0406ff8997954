"""The scans of several texts -> one Snapshot."""

from collections.abc import Iterable

from triage.model import Snapshot
from triage.parse.assemble import assemble
from triage.parse.scanner import Scan

_MOST_SHOWN = 20


def snapshot_of(scans: Iterable[Scan]) -> Snapshot:
    whole = Scan()
    for each in scans:
        whole.sections += each.sections
        whole.messages += each.messages
        whole.unreadable += each.unreadable
    return Snapshot(
        processes=assemble(whole.sections),
        messages=tuple(dict.fromkeys(whole.messages))[:_MOST_SHOWN],
        unreadable=tuple(whole.unreadable[:_MOST_SHOWN]),
        unreadable_count=len(whole.unreadable),
    )
