"""Tells apart the groups whose headings would be alike, by a frame that the others lack."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from triage.model.diagnosis import Diagnosis, Group
from triage.model.snapshot import Frame, calls_of
from triage.names import place, short_function, thread_label
from triage.report import wording

_MOST_GROUPS, _MOST_DIFFERENCES, _MOST_FRAMES, _LONGEST_NAME = 2000, 3, 100, 50


def differences(diagnosis: Diagnosis) -> dict[int, str]:
    """The words to add to a heading, by the number of its group."""
    groups = diagnosis.groups[:_MOST_GROUPS]
    headings = [(g.state, g.doing, wording.group_place(diagnosis, g)) for g in groups]
    added: list[list[str]] = [[] for _ in groups]

    def alike() -> list[list[int]]:
        numbers = defaultdict(list)
        for number, heading in enumerate(headings):
            numbers[*heading, *added[number]].append(number)
        return [each for each in numbers.values() if each[1:]]

    for _ in range(_MOST_DIFFERENCES):
        for numbers in alike():
            rarest = _rarest_frames(diagnosis, [groups[number] for number in numbers])
            for number, words in zip(numbers, rarest, strict=True):
                added[number] += [words] if words and words not in added[number] else []
    # The title of a lone thread names it already.
    for number in (n for numbers in alike() for n in numbers if groups[n].threads[1:]):
        added[number].append(f"with {thread_label(diagnosis.processes, groups[number].threads[0])}")
    return {number: ", ".join(words) for number, words in enumerate(added) if words}


def _rarest_frames(diagnosis: Diagnosis, groups: list[Group]) -> list[str]:
    """For each group, words for its frame that the fewest share; none if all share them all."""
    stacks = [calls_of(diagnosis.thread(group.threads[0]).frames) for group in groups]
    candidates = list(map(_candidates, groups, stacks))
    sharers = Counter(call for each in candidates for call in each)
    phrases = []
    for group, frames, indexes in zip(groups, stacks, candidates, strict=True):
        runtime = set(group.runtime_frames)
        ranked = [
            (frames[index].function is None, index in runtime, sharers[call], order, index)
            for order, (call, index) in enumerate(indexes.items())
            if sharers[call] < len(groups)
        ]
        phrases.append(_in_words(group, frames, min(ranked)[-1]) if ranked else "")
    return phrases


def _candidates(group: Group, frames: Sequence[Frame]) -> dict[object, int]:
    """Its distinct calls: from its place outwards, and then from there inwards."""
    start = len(frames) if group.place is None else group.place
    indexes = [*range(start, len(frames))[:_MOST_FRAMES], *range(start)[::-1][:_MOST_FRAMES]]
    calls: dict[object, int] = {}
    for index in indexes:
        frame = frames[index]
        calls.setdefault((frame.function or frame.address, frame.file, frame.line), index)
    return calls


def _in_words(group: Group, frames: Sequence[Frame], index: int) -> str:
    name, location = short_function(frames[index], _LONGEST_NAME), place(frames[index])
    if index == group.place and frames[index].function and frames[index].line:
        return f"at {location}"
    preposition = "from" if group.place is not None and index > group.place else "in"
    return f"{preposition} {name}" + (f" ({location})" if location else "")
