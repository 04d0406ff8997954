"""What a clue is: one piece of evidence on who can release a resource."""

from collections.abc import Iterator
from enum import IntEnum
from typing import Literal

from msgspec import Struct

from triage.analysis.actors import Actor
from triage.analysis.grading import Basis
from triage.analysis.waits import Resource
from triage.model.snapshot import LockUse


class Strength(IntEnum):
    """Ranks the candidates, to choose whom a report names. It never makes a finding sure."""

    UNLIKELY = 0  # nothing speaks for it, but no fact rules it out
    PAUSED = 1  # it sleeps or idles
    JOINS = 2  # it waits for other threads, in the function that its own began in
    SELF = 3  # it is the waiter, and has a caller that could have taken the lock
    NEARBY = 4  # it is idle, but in the waiter's class or with a pointer to the resource
    BUSY = 5  # it works, or is blocked mid-task
    RELATED = 6  # the same, in the waiter's class or pool or with a pointer to the resource
    PAST_THE_CALL = 7  # it is in the function that takes the lock, further on
    HOLDS = 8  # it is seen to have the resource, or to be the one that is waited for


# How the actor comes to be the one that would end the wait.
Relation = Literal[
    "pool",  # it is a worker of the pool that has the work
    "loop",  # it runs the event loop that is needed
    "queue",  # it is the next stage of a pipeline
    "permit",  # it has one of the permits
    "exit",  # it is shutting the program down
    "peer",  # it has the other end of the connection
]
# A releaser that is not among the actors.
Absence = Literal[
    "unseen",  # it may exist where the capture cannot see: a missing thread, a signal handler
    "woken",  # it may have just released the resource
    "exited",  # it has ended
    "parent",  # a fork left it behind in the parent
    "never",  # nothing can ever release the resource
]


class Clue(Struct, frozen=True, gc=False):
    """Clues that are read or shown name every releaser there is. A guess excludes nobody."""

    resource: Resource
    actor: Actor | None  # None: `absence` says who instead
    strength: Strength
    reason: str  # words for the report; nothing decides by them
    frame: int | None = None  # the actor's frame that shows it
    basis: Basis = Basis.GUESSED
    by_name: bool = False  # it rests on what a function of the program is called
    relation: Relation | None = None
    absence: Absence | None = None
    use: LockUse | None = None  # where that frame took the lock
    against: bool = False  # it outweighs every guess in the actor's favour
    besides_holder: bool = False  # it could end the wait even if another is known to be the holder

    @property
    def is_fact(self) -> bool:
        return self.basis >= Basis.SHOWN

    @property
    def is_link(self) -> bool:
        """Whether it links the actor to this very resource, and not just to its process."""
        return self.strength >= Strength.RELATED and not self.by_name

    @property
    def is_out_of_sight(self) -> bool:
        return self.absence in ("unseen", "woken")


Clues = Iterator[Clue]


def unseen(
    resource: Resource,
    reason: str,
    basis: Basis = Basis.GUESSED,
    strength: Strength = Strength.PAUSED,
) -> Clue:
    """A clue on a releaser that the capture does not show."""
    return Clue(resource, None, strength, reason, basis=basis, absence="unseen")


def against(resource: Resource, actor: Actor, reason: str) -> Clue:
    """A guess that the actor is not the one. It stays possible, but no report names it."""
    return Clue(resource, actor, Strength.UNLIKELY, reason, against=True)
