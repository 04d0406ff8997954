"""Which frames of a running or polling thread stay put, from a few samples of its stack."""

import time
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from triage.capture.elf.image import Image, Task, unsigned
from triage.capture.stacks.unwind import Unwinder
from triage.catalogue import Catalogue
from triage.model.snapshot import Thread

_SAMPLES, _INTERVAL = 4, 0.025
_WORD = 8


def with_steady_frames(
    threads: Sequence[Thread],
    tasks: Mapping[int, Task],
    image: Image,
    unwinder: Unwinder,
    catalogue: Catalogue,
) -> tuple[Thread, ...]:
    watched = {
        index: tasks[thread.tid or 0]
        for index, thread in enumerate(threads)
        if thread.tid in tasks and (thread.is_busy or _polls(thread, catalogue))
    }
    slots = {i: _return_slots(threads[i], task, unwinder) for i, task in watched.items()}
    samples: dict[int, list[bytes]] = {index: [] for index in watched}
    for _ in range(_SAMPLES if watched else 0):
        time.sleep(_INTERVAL)
        for index, task in watched.items():
            size = max(slots[index].values(), default=0) + _WORD
            sample = image.memory.read(task.start, size)
            samples[index].append(unsigned(sample, image.machine, image.memory))
    result = list(threads)
    for index, task in watched.items():
        thread = threads[index]
        # A poller that gets somewhere comes back by the same calls, and only its locals differ.
        steady = _steady(task, slots[index], samples[index], locals_too=_polls(thread, catalogue))
        depth = len(thread.frames)
        result[index] = replace(thread, steady_frames=depth - min(steady, default=depth))
    return tuple(result)


def _polls(thread: Thread, catalogue: Catalogue) -> bool:
    if thread.reading is None or thread.reading.steady:
        return False
    meanings = map(catalogue.meaning, thread.frames)
    return any(meaning.collective or meaning.waits == "stop-world" for meaning in meanings)


def _return_slots(thread: Thread, task: Task, unwinder: Unwinder) -> dict[int, int]:
    """Maps each frame to where its return address lies in the copy of the stack."""
    slots: dict[int, int] = {}
    pointers = list(unwinder.code_pointers(task))
    for index, frame in enumerate(thread.frames):
        found = next((n for n, (_, word) in enumerate(pointers) if word == frame.address), None)
        if index and found is not None:
            slots[index] = task.offset_of(pointers[found][0])
            pointers = pointers[found:]
    return slots


def _steady(task: Task, slots: dict[int, int], samples: list[bytes], locals_too: bool) -> list[int]:
    """The frames that, with all further out, are as they were when the stack was copied."""
    steady = []
    outer = max(slots.values(), default=0)
    for index, at in reversed(slots.items()):
        span = slice(at, outer if locals_too else at + _WORD)
        if any(sample[span] != task.stack[span] for sample in samples):
            break
        steady.append(index)
    return steady
