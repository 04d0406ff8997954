"""The ranks' stacks merged from the outermost frame in: one trunk, which forks where they part."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from triage.model.diagnosis import Diagnosis, RankGroup, ThreadRef
from triage.model.snapshot import Frame
from triage.names import base_name, counted, short_function
from triage.report import folding

_MOST_LINES, _FEWEST_LINES, _MOST_IN_A_BRANCH = 2400, 6, 400
_LONG_RUN, _SHOWN_AT_AN_END = 16, 4
_LONGEST_PATH = 70
_IN_PAGE = 0xFFF  # this much of an address is the same in every process


Calls = list[tuple[Frame, bool]]  # outermost first, and whether each is of the runtime


class Line(NamedTuple):
    name: str
    place: str = ""
    remark: str = ""


class Part(NamedTuple):
    fold: str  # what the lines are folded under, if they are
    lines: list[Line]


@dataclass
class Branch:
    """A run of frames that the same ranks share."""

    processes: list[int] = field(default_factory=list)
    frames: Calls = field(default_factory=list)
    children: dict[object, "Branch"] = field(default_factory=dict)
    ending: str = ""  # what those ranks are doing, at the end of the branch
    thread: ThreadRef | None = None  # one that is doing it
    parts: list[Part] = field(default_factory=list)


def merged(diagnosis: Diagnosis, homes: list[list[int]], groups: list[RankGroup]) -> Branch:
    """Merges the program's own frames if those have a root in common, and else all frames."""
    stacks = [list(_frames(diagnosis, homes, group.thread)) for group in groups]
    own = [[pair for pair in stack if not pair[1]] for stack in stacks]
    if all(own) and len({_call(stack[0][0]) for stack in own}) == 1:
        stacks = _told_apart(own, map(_beneath_program, stacks))
    backends = (list(_frames(diagnosis, homes, g.backend)) if g.backend else [] for g in groups)
    stacks = _told_apart(stacks, backends)

    root = Branch()
    for group, stack in zip(groups, stacks, strict=True):
        branch = root
        branch.processes += group.processes
        for pair in stack:
            branch = branch.children.setdefault(_call(pair[0]), Branch(frames=[pair]))
            branch.processes += group.processes
        end = branch.children.setdefault(
            group.doing, Branch(ending=group.doing, thread=group.thread)
        )
        end.processes += group.processes
    branches = list(_compacted(root))
    most = min(_MOST_IN_A_BRANCH, max(_FEWEST_LINES, _MOST_LINES // len(branches)))
    for branch in branches:
        branch.parts = list(_parts(branch.frames, most))
    return root


def _told_apart(stacks: list[Calls], sequels: Iterable[Calls]) -> list[Calls]:
    """Stacks that are the same go on with the frames that may show how their ranks differ."""
    paths = [tuple(_call(frame) for frame, _ in stack) for stack in stacks]
    counts = Counter(paths)
    return [
        stack + sequel if counts[path] > 1 else stack
        for stack, path, sequel in zip(stacks, paths, sequels, strict=True)
    ]


def _beneath_program(stack: Calls) -> Calls:
    return list(takewhile(itemgetter(1), reversed(stack)))[::-1]


def _frames(
    diagnosis: Diagnosis, homes: list[list[int]], ref: ThreadRef
) -> Iterator[tuple[Frame, bool]]:
    home = homes[ref.process][ref.thread]
    runtime = set(diagnosis.groups[home].runtime_frames if home >= 0 else ())
    for index, frame in reversed(list(enumerate(diagnosis.thread(ref).frames))):
        # Which line of an interpreter makes a call says nothing of where the ranks part.
        line = None if index in runtime else frame.line
        yield replace(frame, line=line, number=None), index in runtime


def _call(frame: Frame) -> object:
    name = frame.function or (frame.address or 0) & _IN_PAGE
    return name, frame.file or base_name(frame.module or ""), frame.line


def _compacted(root: Branch) -> Iterator[Branch]:
    waiting = [root]
    while waiting:
        branch = waiting.pop()
        while len(branch.children) == 1:
            (only,) = branch.children.values()
            branch.frames += only.frames
            branch.children, branch.ending, branch.thread = only.children, only.ending, only.thread
        waiting += branch.children.values()
        yield branch


def _parts(pairs: Calls, most: int) -> Iterator[Part]:
    frames = [frame for frame, _ in pairs]
    runtime = {index for index, (_, is_runtime) in enumerate(pairs) if is_runtime}
    # The first frame of a branch and its last are where the ranks part.
    runs = folding.runs_of(frames, runtime - {0, len(frames) - 1})

    def lines(indexes: Iterable[int], remark: str = "") -> list[Line]:
        return [Line(short_function(frames[i]), _place(frames[i]), remark) for i in indexes]

    for run in folding.abridged(runs, most):
        if run.kind == "left out":
            yield Part("", [Line("", remark=f"{counted(len(run.span), 'frame')} left out here")])
        elif run.kind == "recursion":
            yield Part("", lines(run.turn, run.extent))
        elif run.kind == "runtime":
            yield Part(counted(len(run.span), "runtime frame"), lines(run.span))
        elif len(run.span) > _LONG_RUN:
            middle = run.span[_SHOWN_AT_AN_END:-_SHOWN_AT_AN_END]
            yield Part("", lines(run.span[:_SHOWN_AT_AN_END]))
            yield Part(counted(len(middle), "more frame"), lines(middle))
            yield Part("", lines(run.span[-_SHOWN_AT_AN_END:]))
        else:
            yield Part("", lines(run.span))


def _place(frame: Frame) -> str:
    """Keeps the file's folders, since two files may have one name."""
    path = frame.file or base_name(frame.module or "")
    path = path if len(path) <= _LONGEST_PATH else "…" + path[1 - _LONGEST_PATH :]
    return path + (f":{frame.line}" if frame.line else "")
