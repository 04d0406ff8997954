"""The stacks as data for the page's script, which draws only those that are opened."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Generic, TypeVar

import msgspec

from triage import names
from triage.model.diagnosis import Diagnosis, Group, State, ThreadRef
from triage.model.snapshot import Frame, RepeatedFrames, calls_of
from triage.report import folding, wording
from triage.report.html import headings
from triage.report.html.marks import Notes
from triage.report.html.roster import encoded_size

_MOST_FRAMES, _LONGEST_TEXT = 400, 20_000
# What is left for a thread that the page must show after its room has run out.
_FEWEST_FRAMES, _SHORTEST_TEXT = 9, 120
_ROOM_FOR_STACKS = 2_500_000
# The arguments of so many threads would never all fit, so only a sample is worth its time.
_CROWD, _ROOM_FOR_A_SAMPLE = 10_000, 600_000

Item = TypeVar("Item", bound=Hashable)


class Call(msgspec.Struct, frozen=True, array_like=True):
    """What like frames share. Each field is a place in `texts`."""

    short: int
    name: int
    place: int
    path: int
    source: int
    tags: int


class Row(msgspec.Struct, frozen=True, array_like=True):
    index: int
    number: int | None
    call: int


class Run(msgspec.Struct, frozen=True, array_like=True):
    kind: folding.Kind
    start: int
    length: int
    turn: tuple[int, ...]  # with `turns`: as in folding.Run
    turns: int
    skipped: int  # by the dump, just before it
    rows: tuple[Row, ...]  # fewer than `length` if some did not fit


class Member(msgspec.Struct, frozen=True, array_like=True):
    """What a thread does not share with its group."""

    layout: int
    arguments: tuple[int, ...]  # for each row, in `texts`
    notes: tuple[tuple[int, int, int], ...]  # frame, text and source


class Heading(msgspec.Struct, array_like=True):
    title: int
    state: State
    doing: int
    place: int
    difference: int  # from the groups with a like heading
    size: int
    layout: int
    uniform: bool  # its members have nothing of their own to show


class Stacks(msgspec.Struct):
    texts: list[str]
    calls: list[Call]
    layouts: list[tuple[Run, ...]]
    groups: dict[int, Heading]
    members: dict[str, Member]  # by `process.thread`


def stacks_of(
    diagnosis: Diagnosis,
    homes: list[list[int]],
    targets: dict[ThreadRef, set[int]],
    notes: Notes,
    room: int,
) -> Stacks:
    """The targets of links first; then groups, and then their members, while there is room."""
    shelf = _Shelf(diagnosis, room)
    for ref, frames in targets.items():
        shelf.add(homes[ref.process][ref.thread], ref, frames, notes)
    limit = min(room, shelf.size + _ROOM_FOR_STACKS)
    for number, group in enumerate(diagnosis.groups):
        if shelf.size > limit:
            break
        shelf.add(number, group.threads[0], set(), notes)
    varied = {n: diagnosis.groups[n] for n in sorted(shelf.groups) if not shelf.groups[n].uniform}
    is_crowd = sum(len(group.threads) for group in varied.values()) > _CROWD
    limit = min(room, shelf.size + _ROOM_FOR_A_SAMPLE) if is_crowd else room
    for number, ref in _in_turns(varied):
        if shelf.size > limit:
            break
        shelf.add(number, ref, set(), notes)
    return shelf.stacks()


def _in_turns(groups: dict[int, Group]) -> Iterator[tuple[int, ThreadRef]]:
    """Yields one member of each at a time, so that a crowd leaves room for the small groups."""
    turn = 1
    while groups := {n: group for n, group in groups.items() if turn < len(group.threads)}:
        yield from ((number, group.threads[turn]) for number, group in groups.items())
        turn += 1


class _Table(Generic[Item]):
    """Holds each item once, and counts its bytes."""

    def __init__(self) -> None:
        self.places: dict[Item, int] = {}
        self.size = 0

    def place(self, item: Item) -> int:
        if (place := self.places.get(item)) is None:
            place = self.places[item] = len(self.places)
            self.size += encoded_size(msgspec.json.encode(item)) + 1
        return place


class _Shelf:
    def __init__(self, diagnosis: Diagnosis, room: int) -> None:
        self.groups: dict[int, Heading] = {}
        self._diagnosis, self._room = diagnosis, room
        self._differences = headings.differences(diagnosis)
        self._members: dict[str, Member] = {}
        self._texts, self._calls = _Table[str](), _Table[Call]()
        self._layouts = _Table[tuple[Run, ...]]()
        self._known_texts: dict[str | None, int] = {None: self._texts.place("")}
        self._known_layouts: dict[object, tuple[int, list[int]]] = {}
        self._other_bytes = 0

    @property
    def size(self) -> int:
        return self._texts.size + self._calls.size + self._layouts.size + self._other_bytes

    def stacks(self) -> Stacks:
        tables = list(self._texts.places), list(self._calls.places), list(self._layouts.places)
        return Stacks(*tables, self.groups, self._members)

    def add(self, number: int, ref: ThreadRef, wanted: set[int], notes: Notes) -> None:
        if number < 0 or (key := f"{ref.process}.{ref.thread}") in self._members:
            return
        group, frames = self._diagnosis.groups[number], self._diagnosis.thread(ref).frames
        like, noted = calls_of(frames), notes.get(ref, {})
        shape = number, tuple(f.number for f in like), frozenset(wanted), frozenset(noted)
        if shape not in self._known_layouts:
            self._known_layouts[shape] = self._layout(like, group, wanted, set(noted))
        layout, shown = self._known_layouts[shape]
        self._members[key] = member = Member(
            layout,
            tuple(self._text(_own_text(frames, like, index)) for index in shown),
            tuple((i, self._text(n.text), self._text(n.source)) for i in noted for n in noted[i]),
        )
        self._other_bytes += len(key) + 4 + len(msgspec.json.encode(member))
        if number not in self.groups:
            self.groups[number] = heading = self._heading(number, layout)
            self._other_bytes += 10 + len(msgspec.json.encode(heading))

    def _heading(self, number: int, layout: int) -> Heading:
        group = self._diagnosis.groups[number]
        title = self._text(wording.threads_title(self._diagnosis, group.threads))
        place = self._text(wording.group_place(self._diagnosis, group))
        doing, uniform = self._text(group.doing), _is_uniform(self._diagnosis, group)
        difference, size = self._text(self._differences.get(number)), len(group.threads)
        return Heading(title, group.state, doing, place, difference, size, layout, uniform)

    def _layout(
        self, frames: Sequence[Frame], group: Group, wanted: set[int], noted: set[int]
    ) -> tuple[int, list[int]]:
        runs = folding.runs_of(frames, set(group.runtime_frames) - wanted, noted)
        most = _MOST_FRAMES if self.size < self._room else _FEWEST_FRAMES
        numbers, gaps = folding.numbers_of(frames), folding.gaps_in(frames)
        laid, spare = [], most
        for kind, span, turn, turns in folding.abridged(runs, most, wanted | noted):
            shown: Sequence[int] = () if kind == "left out" else span
            if kind == "recursion":
                fitting = span[: max(0, spare)]
                spare -= len(fitting)
                shown = sorted({*turn, *fitting, *(index for index in wanted if index in span)})
            rows = tuple(Row(i, numbers[i], self._call(frames[i])) for i in shown)
            skipped = gaps.get(span.start, 0)
            laid.append(Run(kind, span.start, len(span), turn, turns, skipped, rows))
        return self._layouts.place(tuple(laid)), [row.index for run in laid for row in run.rows]

    def _call(self, frame: Frame) -> int:
        short = names.short_function(frame, 90) if frame.function or frame.signal else "??"
        line = f":{frame.line}" if frame.line else ""
        path = f"at {frame.file}{line}" if frame.file else frame.module and f"from {frame.module}"
        tags = " ".join(tag for tag in ("python", "inlined", "guessed") if getattr(frame, tag))
        texts = short, frame.function or short, names.place(frame), path, frame.source, tags
        return self._calls.place(Call(*map(self._text, texts)))

    def _text(self, text: str | None) -> int:
        if text not in self._known_texts:
            whole = text or ""
            longest = _LONGEST_TEXT if self.size < self._room else _SHORTEST_TEXT
            clean = names.printable(whole[:longest]).replace("\n", " ")
            if len(whole) > longest:
                clean += f"… [{len(whole) - longest:,} more characters in the JSON report]"
            self._known_texts[text] = self._texts.place(clean)
        return self._known_texts[text]


def _is_uniform(diagnosis: Diagnosis, group: Group) -> bool:
    """One stack serves for all if there are no arguments, as in a stripped or redacted dump."""
    first = calls_of(diagnosis.thread(group.threads[0]).frames)
    if any(_own_text(first, first, index) for index in range(len(first))):
        return False
    every = [diagnosis.processes[ref.process].threads[ref.thread].frames for ref in group.threads]
    distinct = {id(like): like for like in map(calls_of, every)}
    plain = [(None, frame.number) for frame in first]
    return all(
        [(f.arguments or None, f.number) for f in each] == plain for each in distinct.values()
    )


def _own_text(frames: Sequence[Frame], like: Sequence[Frame], index: int) -> str | None:
    """A frame's arguments; or its address, which is all that tells a nameless one from another."""
    if like[index].function is None and not like[index].signal:
        frame = frames[index]
        return frame.arguments if frame.address is None else f"{frame.address:#x}"
    if isinstance(frames, RepeatedFrames):
        return frames.arguments(index)
    return frames[index].arguments
