"""What a clue is."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from triage.analysis.actors import Actor
from triage.analysis.waits import Resource
from triage.model.snapshot import LockUse


class Strength(IntEnum):
    """How much there is to say that an actor can release a resource."""

    IDLE = 1  # it rests in the function that its thread began in
    PAUSED = 2  # it sleeps or idles further in
    JOINS = 3  # it waits for other threads, in the function that its own began in
    SELF = 4  # it is the waiter, and has a caller that could have taken the lock
    NEARBY = 5  # it is idle, but in the waiter's class or with a pointer to the resource
    BUSY = 6  # it works, or is blocked mid-task
    RELATED = 7  # the same, in the waiter's class or pool or with a pointer to the resource
    PAST_THE_CALL = 8  # it is in the function that takes the lock, further on
    CERTAIN = 9  # no rival is worth keeping


# Why it would fall to this actor to end a wait that has no owner.
Duty = Literal["pool", "loop", "queue", "permit", "exit", "peer"]
# A releaser that is not among the actors: one that we cannot see, or one that is gone.
Absence = Literal["unseen", "woken", "exited", "parent", "never"]


class Clue(Struct, frozen=True, gc=False):
    resource: Resource
    actor: Actor | None
    strength: Strength
    reason: str
    frame: int | None = None  # the actor's frame that shows it
    read: bool = False  # a fact, not an inference
    against: bool = False
    by_name: bool = False  # it rests on what a function of the program is called
    duty: Duty | None = None
    absence: Absence | None = None
    use: LockUse | None = None  # where that frame took the lock

    @property
    def is_tie(self) -> bool:
        return self.strength >= Strength.RELATED and not self.by_name


Clues = Iterator[Clue]
