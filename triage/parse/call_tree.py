"""A tree of sample counts, outermost first, as macOS's `sample` and spindump print it."""

from enum import Enum, auto

from triage.model.snapshot import Frame
from triage.parse.dump import Dump, Stack


class State(Enum):
    FIRST_BRANCH = auto()  # which has the most samples, and is the one that we keep
    REST = auto()  # the other branches, or the totals beneath the tree


def begin_tree(dump: Dump, stack: Stack, samples: int | None = None) -> None:
    stack.outermost_first = True
    dump.begin_thread(stack)
    dump.state, dump.branch = State.FIRST_BRANCH, [(-1, samples)] if samples else []


def add_node(dump: Dump, frame: Frame | None, indent: int, samples: int) -> None:
    is_deeper = bool(dump.branch) and indent > dump.branch[-1][0]
    is_parted = dump.after_gap and not is_deeper and bool(dump.stack and dump.stack.frames)
    is_in_tree = dump.state is State.REST or (dump.stack and dump.state is State.FIRST_BRANCH)
    if is_parted or not is_in_tree:
        begin_tree(dump, Stack(headed=False))
    if dump.state is State.REST or dump.stack is None:
        return
    if not is_deeper and _is_sibling(dump.branch, indent, samples):
        dump.stack.activity, dump.state = "running", State.REST
    elif frame:
        dump.branch.append((indent, samples))
        dump.add_frame("macos", frame)


def _is_sibling(branch: list[tuple[int, int]], indent: int, samples: int) -> bool:
    """Pasting spoils indents, but the samples of siblings never add up to more than a parent's."""
    if not branch:
        return False
    parents = (index for index in reversed(range(len(branch) - 1)) if branch[index][0] < indent)
    if (parent := next(parents, None)) is None or samples > branch[-1][1]:
        return samples != branch[-1][1]
    return branch[parent + 1][1] + samples <= branch[parent][1]
