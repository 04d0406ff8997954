"""Splits a stack into runs of frames, so that a report can fold recursion and the runtime."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from triage.model.snapshot import Frame
from triage.names import without_templates

_LONGEST_PERIOD = 32
_FEWEST_TURNS = 4
# An interpreter's own frames repeat in every stack; only a long run of them is worth a word.
_FEWEST_RUNTIME_TURNS = 12
# A few like names on different lines may be overloads, or a chain of constructors.
_FEWEST_VARIED_TURNS = 8
# Functions that call each other in no fixed order, as a parser's do.
_FEWEST_IRREGULAR_FRAMES, _FEWEST_CALLS_EACH, _MOST_UNFOLDED_ROWS = 32, 6, 12

Kind = Literal["plain", "runtime", "recursion", "left out"]


class Run(NamedTuple):
    kind: Kind
    span: range
    turn: tuple[int, ...] = ()  # of a recursion: the innermost frames, which stand for all
    turns: int = 0  # how often those repeat; 0 if they come in no fixed order

    @property
    def is_recursion(self) -> bool:
        return self.kind == "recursion"

    @property
    def shown(self) -> Sequence[int]:
        return self.turn if self.is_recursion else self.span

    @property
    def extent(self) -> str:
        """The count that a report gives for a recursion."""
        return f"{self.turns:,} times" if self.turns else f"{len(self.span):,} frames"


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
        for recursion in _recursions(frames, calls, range(start, stop), folded):
            runs += [*_by_owner(range(start, recursion.span.start), folded), recursion]
            start = recursion.span.stop
        runs += _by_owner(range(start, stop), folded)
    return runs


def abridged(runs: Sequence[Run], most: int, wanted: Collection[int] = ()) -> list[Run]:
    """Drops the middle of a long stack, but for what is wanted. A recursion counts once."""
    indexes = [i for run in runs for i in run.shown]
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


_family = lru_cache(maxsize=1 << 12)(without_templates)


def _call(frame: Frame, index: int) -> object:
    """A function may call itself from several lines, and a template its other instances."""
    if frame.function is None:
        return index if frame.address is None else (frame.address,)
    name = frame.function
    is_template = "<" in name and not frame.python and not name.startswith("<")
    return _family(name) if is_template else name, frame.file, frame.module


def _recursions(
    frames: Sequence[Frame], calls: list[object], span: range, runtime: set[int]
) -> list[Run]:
    if len(set(calls[span.start : span.stop])) > len(span) - _FEWEST_TURNS + 1:
        return []
    runs: list[Run] = []
    start = span.start
    for irregular in _irregular(calls, span, runtime):
        inside = list(_periodic(frames, calls, irregular.span, runtime))
        rows = len(irregular.span) - sum(len(run.span) - len(run.turn) for run in inside)
        if rows - len(irregular.turn) > _MOST_UNFOLDED_ROWS:
            runs += _periodic(frames, calls, range(start, irregular.span.start), runtime)
            runs.append(irregular)
            start = irregular.span.stop
    return [*runs, *_periodic(frames, calls, range(start, span.stop), runtime)]


def _periodic(
    frames: Sequence[Frame], calls: list[object], span: range, runtime: set[int]
) -> Iterator[Run]:
    start = span.start
    while start < span.stop:
        repeats = _repeats_at(calls, range(start, span.stop))
        found = next((run for run in repeats if _is_worth_a_fold(frames, run, runtime)), None)
        if found:
            yield found
        start = found.span.stop if found else start + 1


def _repeats_at(calls: list[object], span: range) -> Iterator[Run]:
    for period in range(1, min(_LONGEST_PERIOD, len(span) // _FEWEST_TURNS) + 1):
        end = span.start + period
        while end < span.stop and calls[end] == calls[end - period]:
            end += 1
        if (turns := (end - span.start) // period) >= _FEWEST_TURNS:
            yield Run("recursion", span[: turns * period], tuple(span[:period]), turns)


def _is_worth_a_fold(frames: Sequence[Frame], run: Run, runtime: set[int]) -> bool:
    if runtime.issuperset(run.turn):
        return run.turns >= _FEWEST_RUNTIME_TURNS
    if run.turns >= _FEWEST_VARIED_TURNS:
        return True
    lines = [(frames[index].function, frames[index].line) for index in run.span]
    return lines == lines[: len(run.turn)] * run.turns


def _irregular(calls: list[object], span: range, runtime: set[int]) -> Iterator[Run]:
    """Yields the long stretches in which a few of the program's functions keep coming back."""
    own = [index for index in span if index not in runtime]
    for stretch in _interwoven([calls[index] for index in own]):
        indexes = own[stretch.start : stretch.stop]
        innermost = {calls[index]: index for index in reversed(indexes)}
        if len(indexes) >= max(_FEWEST_IRREGULAR_FRAMES, _FEWEST_CALLS_EACH * len(innermost)):
            turn = tuple(sorted(innermost.values()))
            yield Run("recursion", range(indexes[0], indexes[-1] + 1), turn)


def _interwoven(calls: list[object]) -> Iterator[range]:
    """Splits the calls wherever none of those before comes again soon."""
    again, latest = {}, dict[object, int]()
    for position, call in enumerate(calls):
        if call in latest and position - latest[call] <= _LONGEST_PERIOD:
            again[latest[call]] = position
        latest[call] = position
    start = reach = 0
    for position in range(len(calls)):
        reach = max(reach, again.get(position, position))
        if reach == position:
            yield range(start, position + 1)
            start = position + 1


def _by_owner(span: range, runtime: set[int]) -> Iterator[Run]:
    for part in _stretches(span, runtime):
        yield Run("runtime" if part.start in runtime and part[1:] else "plain", part)


def _stretches(span: range, chosen: set[int]) -> Iterator[range]:
    """Yields stretches of chosen indexes, and of the others, in turn."""
    for _, members in groupby(span, key=chosen.__contains__):
        indexes = list(members)
        yield range(indexes[0], indexes[-1] + 1)
