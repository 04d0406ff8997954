"""The place where most threads wait, which need not be where the fault is."""

from collections import defaultdict
from typing import NamedTuple

from triage.model.diagnosis import Diagnosis, Group, ThreadRef
from triage.model.snapshot import calls_of
from triage.names import actors_counted, place, short_function
from triage.report import wording

_SMALLEST_CROWD, _MOST_CALLERS = 10, 3


class Part(NamedTuple):
    """A piece of the sentence, and the thread and the frame that it speaks of, if any."""

    text: str
    thread: ThreadRef | None = None
    frame: int | None = None


def parts_of(diagnosis: Diagnosis) -> list[Part]:
    """`40 threads of 50 wait in lock (a.c:3): 30 from f (b.c:9), 10 from g (b.c:20).`"""
    return _parts(diagnosis, _largest(diagnosis))


def sentence(diagnosis: Diagnosis) -> str:
    """The same as text; empty if those threads only queue, at one place, behind the headline's."""
    groups, lead = _largest(diagnosis), wording.opening(diagnosis)
    if lead and len({group.where for group in groups}) == 1:
        told = {*lead.threads, *lead.queued}
        if all(told.issuperset(group.threads) for group in groups):
            return ""
    return "".join(part.text for part in _parts(diagnosis, groups))


def _largest(diagnosis: Diagnosis) -> list[Group]:
    """Threads wait at one place if the program's innermost frame is the same, as a wrapper's is."""
    if diagnosis.ranks:  # the grid of ranks says it better
        return []
    by_place: dict[str, list[Group]] = defaultdict(list)
    for group in diagnosis.groups:
        if group.state in ("stuck", "blocked"):
            by_place[_where(diagnosis, group)].append(group)
    largest = max(by_place.values(), key=lambda groups: _size(diagnosis, groups), default=[])
    return largest if _size(diagnosis, largest) >= _SMALLEST_CROWD else []


def _parts(diagnosis: Diagnosis, groups: list[Group]) -> list[Part]:
    if not groups:
        return []
    by_caller: dict[str, list[Group]] = defaultdict(list)
    for group in sorted(groups, key=lambda group: -len(group.threads)):
        by_caller[group.where].append(group)
    callers = sorted(by_caller.values(), key=lambda alike: -_size(diagnosis, alike))
    first = callers[0][0]
    who = actors_counted(diagnosis.thread(ref) for group in groups for ref in group.threads)
    opening = Part(f"{who} of {_size(diagnosis, list(diagnosis.groups)):,} wait in ")
    if len(callers) == 1:
        return [opening, Part(first.where, first.threads[0], first.place), Part(".")]
    parts = [opening, Part(_where(diagnosis, first), first.threads[0], _innermost(first))]
    for count, alike in enumerate(callers[:_MOST_CALLERS]):
        parts.append(Part(f"{',' if count else ':'} {_size(diagnosis, alike):,} from "))
        parts.append(Part(alike[0].where, alike[0].threads[0], alike[0].place))
    rest = sum(_size(diagnosis, alike) for alike in callers[_MOST_CALLERS:])
    return [*parts, Part(f", and {rest:,} from elsewhere." if rest else ".")]


def _size(diagnosis: Diagnosis, groups: list[Group]) -> int:
    """Tasks that were only counted are included."""
    size = sum(len(group.threads) for group in groups)
    for group in groups:
        if diagnosis.thread(group.threads[0]).task:
            tasks = (diagnosis.thread(ref).task for ref in group.threads)
            size += sum(task.unlisted for task in tasks if task)
    return size


def _innermost(group: Group) -> int | None:
    if group.place is None:
        return None
    return min({*range(group.place)}.difference(group.runtime_frames), default=group.place)


def _where(diagnosis: Diagnosis, group: Group) -> str:
    index = _innermost(group)
    if index is None or index == group.place:
        return group.where
    frame = calls_of(diagnosis.thread(group.threads[0]).frames)[index]
    return short_function(frame) + (f" ({place(frame)})" if place(frame) else "")
