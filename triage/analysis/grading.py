"""How sure an outcome is. Every confidence comes from `grade`, and from nowhere else."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto

from triage.model.diagnosis import Confidence


class Basis(IntEnum):
    """How a fact is known."""

    GUESSED = auto()  # from source text, a name, what code can reach, or where a thread stands
    SHOWN = auto()  # by the stack: a frame that only runs with a lock held, or a guard in scope
    READ = auto()  # from the kernel, a lock's memory, an object's fields or a tool's flag


class Doubt(Enum):
    """A harmless explanation that the evidence does not rule out."""

    OTHER_RELEASER = auto()  # something that can still run might end one of the waits
    WAIT_MAY_END = auto()  # a timeout, an alarm or a retry might end one of the waits
    JUST_WOKEN = auto()  # in a single dump, a thread that was just woken still looks blocked


@dataclass(frozen=True)
class Evidence:
    edges: tuple[Basis, ...] = (Basis.GUESSED,)  # of each wait and each hold that it tells of
    doubts: frozenset[Doubt] = frozenset()
    is_surely_stuck: bool = False  # no candidate can run, so it is stuck whichever one it is
    can_be_interrupted: bool = False  # by a signal from outside, or by code that was not read


def grade(evidence: Evidence) -> Confidence:
    weakest = min(evidence.edges)
    if evidence.doubts:
        return "possible"
    if weakest is Basis.READ and not evidence.can_be_interrupted:
        return "proven"
    if weakest >= Basis.SHOWN or evidence.is_surely_stuck:
        return "likely"
    return "possible"
