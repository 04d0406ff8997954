"""Puts a thread's Python frames among its native ones."""

from collections.abc import Sequence

from triage.model.snapshot import Frame

_EVALUATORS = ("_PyEval_EvalFrameDefault", "PyEval_EvalFrameEx", "_TAIL_CALL_")


def evaluators_in(native: Sequence[Frame]) -> list[int]:
    """The native frames that run Python code."""
    names = [frame.function or "" for frame in native]
    evaluator = next((e for e in _EVALUATORS if any(name.startswith(e) for name in names)), None)
    return [
        index
        for index, name in enumerate(names)
        # lldb names inlined code after its host, so an evaluator can show twice in a row.
        if evaluator and name.startswith(evaluator) and (index == 0 or names[index - 1] != name)
    ]


def interleaved(native: Sequence[Frame], runs: Sequence[Sequence[Frame]]) -> tuple[Frame, ...]:
    """Each run of Python frames, innermost first, goes above the native frame that ran it."""
    places = evaluators_in(native) or [len(native)]
    frames: list[Frame] = []
    done = 0
    for count, run in enumerate(runs):
        place = places[min(count, len(places) - 1)]
        frames += [*native[done:place], *run]
        done = place
    return (*frames, *native[done:])
