"""The scans of several texts -> one Snapshot."""

from collections.abc import Iterable, Sequence
from itertools import islice, pairwise

from triage.model.diagnosis import ThreadRef
from triage.model.snapshot import Frame, Process, Snapshot, calls_of
from triage.names import counted, listed, short_function, thread_label
from triage.parse.clean.lookalikes import take_out_lookalikes
from triage.parse.scanner import Scan
from triage.parse.threads.assemble import assemble
from triage.parse.threads.interrupted import drop_timeout_handlers

_MOST_SHOWN, _MOST_GAPS = 20, 3


def snapshot_of(scans: Iterable[Scan]) -> Snapshot:
    whole = Scan()
    for each in scans:
        whole.sections += each.sections
        whole.messages += each.messages
        whole.unreadable += each.unreadable
        whole.foreign = whole.foreign or each.foreign
    drop_timeout_handlers(whole.sections)
    lookalikes = _left_out(take_out_lookalikes(whole.sections))
    processes = assemble(whole.sections)
    stacks = (stack for section in whole.sections for stack in section.stacks)
    gaps = _gaps(processes) if any(s.has_gaps or s.top_missing for s in stacks) else []
    return Snapshot(
        processes=processes,
        messages=tuple(dict.fromkeys(whole.messages))[:_MOST_SHOWN],
        unreadable=tuple(whole.unreadable[:_MOST_SHOWN]),
        unreadable_count=len(whole.unreadable),
        warnings=(*([f"{whole.foreign}."] if whole.foreign else []), *gaps, *lookalikes),
    )


def _left_out(lookalikes: Sequence[Frame]) -> list[str]:
    names = listed(list(dict.fromkeys(map(short_function, lookalikes[:_MOST_SHOWN]))))
    lines = counted(len(lookalikes), "frame-like line")
    return [f"Left out {lines} that no stack has: {names}."] if lookalikes else []


def _gaps(processes: Sequence[Process]) -> list[str]:
    lacking = (
        f"{thread_label(processes, ThreadRef(index, count))} lacks {skipped}"
        for index, process in enumerate(processes)
        for count, thread in enumerate(process.threads)
        if (skipped := _skipped(calls_of(thread.frames)))
    )
    first = list(islice(lacking, _MOST_GAPS + 1))
    others = "; so do others" * (len(first) > _MOST_GAPS)
    return [f"The dump skips frames: {'; '.join(first[:_MOST_GAPS])}{others}."] if first else []


def _skipped(frames: Sequence[Frame]) -> str:
    """`#2-4 and #9`"""
    numbers = [frame.number for frame in frames if frame.number is not None]
    gaps = ((a + 1, b - 1) for a, b in pairwise([-1, *numbers]) if b > a + 1)
    return listed([f"#{low}" if low == high else f"#{low}-{high}" for low, high in gaps])
