"""A job's ranks for the page: a grid with a cell for each, and the groups that it lists."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from triage.model.diagnosis import Diagnosis, RankGroup, ThreadRef
from triage.names import process_label
from triage.report.html.links import address

_MOST_CELLS = 8192
_MOST_EMPTY_IN_A_ROW = 16
_COOL_HUES = range(90, 290)
_GOLDEN_SECTION = 0.618034  # steps of this share of a range never come round again
_RANKS = re.compile(r"\b[Rr]anks? (\d[\d,-]*)")


@dataclass
class Cell:
    text: str
    title: str
    href: str = ""  # none if the rank was not captured
    colour: str = ""
    odd: bool = False


def colour(group: int, is_blamed: bool) -> str:
    """Dark enough for white text. Only ranks to blame are red."""
    if is_blamed:
        return f"hsl(0 72% {(42, 34, 26)[group % 3]}%)"
    hue = _COOL_HUES.start + (125 + group * _GOLDEN_SECTION * len(_COOL_HUES)) % len(_COOL_HUES)
    return f"hsl({hue:.1f} 62% {(31, 26, 21)[group // 3 % 3]}%)"


def listed_groups(
    diagnosis: Diagnosis, named: Sequence[ThreadRef], most: int
) -> dict[int, RankGroup]:
    """Maps numbers to groups. Those that the headline or a finding names come before the limit."""
    processes = _named_processes(diagnosis, named)
    groups = list(enumerate(diagnosis.ranks))
    groups.sort(key=lambda pair: processes.isdisjoint(pair[1].processes))
    return dict(sorted(groups[:most], key=lambda pair: pair[0]))


def grid(
    diagnosis: Diagnosis, homes: list[list[int]], named: Sequence[ThreadRef]
) -> tuple[list[Cell], int]:
    """The cells in the order of the ranks, and how many did not fit."""
    cells = list(_cells(diagnosis, homes))
    processes = _named_processes(diagnosis, named)
    order = sorted(
        range(len(cells)), key=lambda n: (cells[n][0] not in processes, not cells[n][1].odd)
    )
    return [cells[n][1] for n in sorted(order[:_MOST_CELLS])], len(order[_MOST_CELLS:])


def _named_processes(diagnosis: Diagnosis, named: Sequence[ThreadRef]) -> set[int]:
    # With no finding, only the headline's words say which ranks matter.
    spans = " ".join(_RANKS.findall(diagnosis.summary))
    ranks = {int(number) for number in re.findall(r"\d{1,18}", spans)}
    in_headline = {n for n, process in enumerate(diagnosis.processes) if process.rank in ranks}
    return in_headline | {ref.process for ref in named}


def _cells(diagnosis: Diagnosis, homes: list[list[int]]) -> Iterator[tuple[int | None, Cell]]:
    processes, leaders = diagnosis.processes, _leaders(diagnosis, homes)
    captured = sorted(
        (index if (rank := processes[index].rank) is None else rank, index, number)
        for number, group in enumerate(diagnosis.ranks)
        for index in group.processes
    )
    are_numbered = all(processes[index].rank is not None for _, index, _ in captured)
    following = 0
    for rank, index, number in captured:
        yield from _empty(range(following, rank * are_numbered))
        title, odd = process_label(processes, index), diagnosis.ranks[number].odd
        yield index, Cell(str(rank), title, address(leaders[index]), colour(number, odd), odd)
        following = rank + 1
    size = max((processes[index].world_size or 0 for _, index, _ in captured), default=0)
    yield from _empty(range(following, size * are_numbered))


def _empty(ranks: range) -> Iterator[tuple[None, Cell]]:
    if ranks[_MOST_EMPTY_IN_A_ROW:]:
        span = f"{ranks[0]}-{ranks[-1]}"
        yield None, Cell(span, f"ranks {span} were not captured", odd=True)
    else:
        yield from ((None, Cell(str(n), f"rank {n} was not captured", odd=True)) for n in ranks)


def _leaders(diagnosis: Diagnosis, homes: list[list[int]]) -> dict[int, ThreadRef]:
    """A group names the leading thread of its first rank only; the others' are the most like it."""

    @cache
    def calls(number: int) -> tuple[list[object], list[object]]:
        if number < 0:
            return [], []
        group = diagnosis.groups[number]
        frames, runtime = diagnosis.thread(group.threads[0]).frames, set(group.runtime_frames)
        own: list[object] = [(f.function, f.line) for i, f in enumerate(frames) if i not in runtime]
        return own, [frame.function for frame in frames]

    @cache
    def likeness(one: int, other: int) -> tuple[bool, bool, int]:
        (own, functions), (its_own, its_functions) = calls(one), calls(other)
        return one == other, own == its_own, len(set(functions) & set(its_functions))

    leaders = {}
    for group in diagnosis.ranks:
        model = homes[group.thread.process][group.thread.thread]
        for index in group.processes:
            scores = [likeness(model, number) for number in homes[index]]
            leaders[index] = ThreadRef(index, scores.index(max(scores)) if scores else 0)
        leaders[group.thread.process] = group.thread
    return leaders
