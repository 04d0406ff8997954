"""What is reported: the verdict, the findings and leads, and the snapshot that they refer to."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from triage.model.kinds import WaitKind
from triage.model.snapshot import Frame, Process, Snapshot, Thread

SCHEMA = 1

Verdict = Literal["deadlock", "crash", "stalled", "inconclusive", "no-deadlock"]
Severity = Literal["deadlock", "crash", "hazard", "stall"]
Confidence = Literal["proven", "likely", "possible"]
EdgeBasis = Literal["read", "inferred"]  # users see what was shown and what was guessed as one
State = Literal["stuck", "crashed", "blocked", "active", "idle"]


class ThreadRef(Struct, frozen=True, order=True, gc=False):
    process: int
    thread: int


class Edge(Struct, frozen=True, gc=False):
    """A thread waits for a resource, or holds it (or alone can release it)."""

    thread: ThreadRef
    basis: EdgeBasis
    reason: str
    frame: int | None = None


class Resource(Struct, frozen=True):
    kind: WaitKind
    name: str
    address: int | None
    waiters: tuple[Edge, ...]
    holders: tuple[Edge, ...]


class Step(Struct, frozen=True):
    """Something that a thread did, and the frames that show it, outermost first."""

    text: str
    frames: tuple[int, ...] = ()
    basis: EdgeBasis | None = None
    line: int | None = None  # where its frame took a lock, in place of that frame's own line
    source: str | None = None


class Column(Struct, frozen=True):
    """One thread's part in a finding, in the order that things happened."""

    thread: ThreadRef
    steps: tuple[Step, ...]


class Finding(Struct, frozen=True):
    rule: str
    severity: Severity
    confidence: Confidence
    summary: str
    threads: tuple[ThreadRef, ...] = ()
    queued: tuple[ThreadRef, ...] = ()
    resources: tuple[int, ...] = ()
    columns: tuple[Column, ...] = ()
    evidence: tuple[str, ...] = ()
    fix: str = ""
    example: str = ""
    count: int = 1
    signature: str | None = None  # the same for every report of one bug
    schedule: tuple[str, ...] = ()  # of a prediction: the steps that would lead to the hang
    ranks: tuple[int, ...] = ()  # those to blame


class Group(Struct, frozen=True):
    """Threads with like stacks in the same state."""

    threads: tuple[ThreadRef, ...]
    state: State
    doing: str
    place: int | None = None  # the frame that best says where they are
    runtime_frames: tuple[int, ...] = ()
    where: str = ""  # that place in words, with its file and line


class PileUp(Struct, frozen=True):
    """Threads that wait at one place and are not known to be stuck."""

    resource: int
    threads: tuple[ThreadRef, ...]
    text: str


class RankGroup(Struct, frozen=True):
    processes: tuple[int, ...]
    thread: ThreadRef  # the leading thread of the first of them
    doing: str
    odd: bool = False  # the first finding or lead blames them
    backend: ThreadRef | None = None  # the thread of gloo that carries out that collective


class Diagnosis(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    verdict: Verdict
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    next_commands: tuple[str, ...] = ()
    pile_ups: tuple[PileUp, ...] = ()
    ranks: tuple[RankGroup, ...] = ()
    groups: tuple[Group, ...] = ()
    resources: tuple[Resource, ...] = ()
    processes: tuple[Process, ...] = ()
    messages: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()
    unreadable_count: int = 0
    warnings: tuple[str, ...] = ()
    leads: tuple[Finding, ...] = ()
    subjects: tuple[ThreadRef, ...] = ()  # with no finding or lead: those that the summary names

    def thread(self, ref: ThreadRef) -> Thread:
        return self.processes[ref.process].threads[ref.thread]

    def frame_in(self, column: Column, step: Step, index: int) -> Frame:
        """Returns the frame as the step shows it."""
        frame = self.thread(column.thread).frames[index]
        return replace(frame, line=step.line, source=step.source) if step.line else frame

    def snapshot(self) -> Snapshot:
        return Snapshot(
            self.processes, self.messages, self.unreadable, self.unreadable_count, self.warnings
        )
