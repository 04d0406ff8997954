"""Splits a stack into runs of frames, so that a report can fold recursion and the runtime."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from triage.model.snapshot import Frame

_LONGEST_PERIOD = 32
_FEWEST_TURNS = 4
# An interpreter's own frames repeat in every stack; only a long run of them is worth a word.
_FEWEST_RUNTIME_TURNS = 12

Kind = Literal["plain", "runtime", "recursion", "left out"]


class Run(NamedTuple):
    kind: Kind
    span: range
    period: int = 1  # of a recursion: the frames in one turn

    @property
    def is_recursion(self) -> bool:
        return self.kind == "recursion"

    @property
    def turns(self) -> int:
        return len(self.span) // self.period


def gaps_in(frames: Sequence[Frame]) -> dict[int, int]:
    """How many frames the dump's own numbers skip, by the index of the frame that follows."""
    gaps, expected = {}, 0
    for index, frame in enumerate(frames):
        if frame.number is None:
            expected += 1  # a Python frame may stand in for a numbered one
            continue
        if frame.number > expected:
            gaps[index] = frame.number - expected
        expected = frame.number + 1
    return gaps


def numbers_of(frames: Sequence[Frame]) -> Sequence[int | None]:
    """The dump's own, or else the positions. A position among printed numbers would mislead."""
    printed = [frame.number for frame in frames]
    return range(len(frames)) if printed.count(None) == len(frames) else printed


def runs_of(
    frames: Sequence[Frame], runtime: Collection[int] = (), apart: Collection[int] = ()
) -> list[Run]:
    """No fold holds a frame that is `apart`, or spans a gap in the dump."""
    calls = [_call(frame, index) for index, frame in enumerate(frames)]
    edges = {0, len(frames), *gaps_in(frames), *apart, *(index + 1 for index in apart)}
    folded = set(runtime).difference(apart)
    runs: list[Run] = []
    for start, stop in pairwise(sorted(edge for edge in edges if 0 <= edge <= len(frames))):
        for recursion in _recursions(calls, range(start, stop), folded):
            runs += [*_by_owner(range(start, recursion.span.start), folded), recursion]
            start = recursion.span.stop
        runs += _by_owner(range(start, stop), folded)
    return runs


def abridged(runs: Sequence[Run], most: int, wanted: Collection[int] = ()) -> list[Run]:
    """Drops the middle of a long stack, but for what is wanted. A recursion counts once."""
    indexes = [i for run in runs for i in run.span[: run.period if run.is_recursion else None]]
    if len(indexes) <= most:
        return list(runs)
    kept = {*indexes[: most - most // 3], *indexes[len(indexes) - most // 3 :], *wanted}
    pieces: list[Run] = []
    for run in runs:
        whole = run.is_recursion and not kept.isdisjoint(run.span)
        for span in [run.span] if whole else _stretches(run.span, kept):
            if whole or span.start in kept:
                pieces.append(run._replace(span=span))
            elif pieces and pieces[-1].kind == "left out":
                pieces[-1] = Run("left out", range(pieces[-1].span.start, span.stop))
            else:
                pieces.append(Run("left out", span))
    return pieces


def _call(frame: Frame, index: int) -> object:
    if frame.function is None:
        return index if frame.address is None else (frame.address,)
    return frame.function, frame.file, frame.line, frame.module


def _recursions(calls: list[object], span: range, runtime: set[int]) -> Iterator[Run]:
    if len(set(calls[span.start : span.stop])) > len(span) - _FEWEST_TURNS + 1:
        return
    start = span.start
    while start < span.stop:
        found = _recursion_at(calls, range(start, span.stop), runtime)
        if found:
            yield found
        start = found.span.stop if found else start + 1


def _recursion_at(calls: list[object], span: range, runtime: set[int]) -> Run | None:
    for period in range(1, min(_LONGEST_PERIOD, len(span) // _FEWEST_TURNS) + 1):
        end = span.start + period
        while end < span.stop and calls[end] == calls[end - period]:
            end += 1
        turns = (end - span.start) // period
        if turns >= _FEWEST_RUNTIME_TURNS or (
            turns >= _FEWEST_TURNS and not runtime.issuperset(span[:period])
        ):
            return Run("recursion", span[: turns * period], period)
    return None


def _by_owner(span: range, runtime: set[int]) -> Iterator[Run]:
    for part in _stretches(span, runtime):
        yield Run("runtime" if part.start in runtime and part[1:] else "plain", part)


def _stretches(span: range, chosen: set[int]) -> Iterator[range]:
    """Yields stretches of chosen indexes, and of the others, in turn."""
    for _, members in groupby(span, key=chosen.__contains__):
        indexes = list(members)
        yield range(indexes[0], indexes[-1] + 1)
