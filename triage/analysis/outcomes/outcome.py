"""What the analysis concludes about some actors. It has no words; the rules give it those."""

from dataclasses import dataclass, field
from typing import Literal

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.analysis.grading import Evidence, grade
from triage.analysis.outcomes.crashes import Crash
from triage.analysis.waits import Resource
from triage.model.diagnosis import Confidence, Severity

Shape = Literal[
    "cycle",  # each waits for the next
    "orphan",  # nobody is left to release it
    "leak",  # its holder has gone back to idling
    "gil-spin",  # the GIL's holder spins in a library whose own threads wait for the GIL
    "starved",  # a request or a job waits for another, which no worker is free to begin
    "mismatch",  # ranks wait in different collectives
    "group-order",  # they wait in collectives of different groups, each for a rank in another
    "rendezvous",  # they wait for ranks to join the job or a new group
    "straggler",  # they wait for one that is blocked elsewhere, or missing
    "crash",
    "gil-held",  # a blocking call with the GIL held, on which nobody is stuck yet
    "inversion",  # locks were taken in opposite orders, at different times
    "unanswered",  # nothing is seen that would end the wait
    "overlooked",  # a task is ready, but its event loop was not woken
    "sleep",  # a signal handler, a destructor or an exit sleeps, as if to poll
    "contention",  # a lock whose holder can go on
    "silence",  # a wait for a socket, pipe, file or device
    "computation",  # it uses a core, beneath one call
    "unreadable",  # the capture does not show what it is doing
]


@dataclass(frozen=True)
class Outcome:
    shape: Shape
    severity: Severity | None  # what it would be if true. "stall" marks a lead, and None a note
    actors: tuple[Actor, ...]  # the cause, in the order of their waiting
    resources: tuple[Resource, ...] = ()
    clues: tuple[Clue, ...] = ()  # on who would release those
    queued: tuple[Actor, ...] = ()  # those who only wait behind the cause
    evidence: Evidence = field(default_factory=Evidence)
    is_harmless: bool = False  # its actors have their reasons, so it allows `no-deadlock`
    is_stalled: bool = False  # it holds up an actor in the middle of a task, and has for a while
    count: int = 1  # of outcomes that are just like it
    crash: Crash | None = None
    late: tuple[Actor, ...] = ()  # of an outcome of ranks: a thread of each that is to blame
    missing: tuple[int, ...] = ()  # and those to blame that were not captured

    @property
    def confidence(self) -> Confidence:
        return grade(self.evidence)

    @property
    def is_sure(self) -> bool:
        return self.confidence != "possible"

    @property
    def is_fault(self) -> bool:
        return self.severity in ("deadlock", "crash")

    @property
    def is_predicted(self) -> bool:
        return any(actor.thread.predicted for actor in self.actors[:1])

    @property
    def everyone(self) -> tuple[Actor, ...]:
        return *self.actors, *self.queued
