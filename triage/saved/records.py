"""Schema 1, key for key. Users keep these files, so a key here is never renamed or removed.

Each record has the attributes of its namesake in `triage.model`, which documents them. Where the
model has renamed one, `name=` keeps the key.
"""

from typing import Literal

from msgspec import Struct, field

from triage.model.diagnosis import SCHEMA, Confidence, EdgeBasis, Severity, State, Verdict
from triage.model.kinds import WaitKind
from triage.model.snapshot import Action, Assumption, BindingTool, LockState, ObjectRole, Origin

REVISION = 2  # of the schema; it goes up when old files need a step in migrations.py


class Record(Struct, frozen=True, gc=False):
    pass


class Frame(Record, frozen=True):
    function: str | None = None
    address: int | None = None
    arguments: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    inlined: bool = False
    signal: bool = False
    python: bool = False
    guessed: bool = False
    entry: int | None = None
    source: str | None = None
    within: tuple[str, ...] = ()
    retries: bool = False
    number: int | None = None
    polls: bool = False
    binding: str | None = None
    bound_by: BindingTool | None = None
    offset: int | None = None


class Reading(Record, frozen=True):
    kind: WaitKind | None
    address: int | None = None
    symbol: str | None = None
    timed: bool = False
    steady: bool = True
    restless: bool = False
    external: bool = False
    owner: int | None = None
    owner_fate: Literal["exited", "parent"] | None = None
    peers: tuple[int, ...] = ()
    since: float | None = None
    busy: bool = False
    endpoint: str | None = None
    guessed: bool = False
    peer_end: int | None = None
    accepted: bool = True
    one_of_several: bool = False
    refused: bool = False
    outbound: bool = False
    attempt: int = 0


class LockUse(Record, frozen=True):
    frame: int
    state: LockState
    line: int | None = None
    source: str | None = None
    expression: str | None = None
    address: int | None = None
    size: int = 1
    member: str | None = None
    shared: bool = False
    tries: bool = False
    of_file: bool = False


class Awaited(Record, frozen=True):
    kind: WaitKind
    key: str
    type: str
    ended_by: Action = field(name="action")
    name: str | None = None
    state: str | None = None
    timed: bool = False
    timeout: float | None = None
    parts: tuple[str, ...] = ()
    needs_all: bool = False
    sharers: tuple[int, ...] = ()
    external: bool = False
    private: bool = False
    signallers: tuple[str, ...] | None = None
    in_loop: bool = False
    interruptible: bool = False
    in_package: bool = False
    loss: str | None = None
    is_free: bool = False
    is_own: bool = False
    has_asked: bool = False
    capacity: int | None = None
    borrowed: int = 0


class ObjectUse(Record, frozen=True):
    key: str
    role: ObjectRole
    action: Action | None = None
    frame: int | None = None
    line: int | None = None
    source: str | None = None
    function: str | None = None


class Task(Record, frozen=True):
    key: str
    loop: int | None = None
    is_main: bool = False
    unlisted: int = 0
    position: int = field(default=0, name="mark")
    awaits_task: str | None = None
    awaits_gather: bool = False
    is_gathered: bool = False


class Request(Record, frozen=True):
    name: str
    key: str
    age: float | None = None
    connection: str | None = None
    port: int | None = None
    is_job: bool = False
    is_stream: bool = False
    has_time_limit: bool = False
    is_new: bool = False


class Blocker(Record, frozen=True):
    backend: int
    state: str
    connection: str | None = None
    clients: tuple[int, ...] = ()
    may_end: bool = False


class Query(Record, frozen=True):
    database: str
    connection: str
    statement: str | None = None
    backend: int | None = None
    waits_for_lock: bool | None = None
    blockers: tuple[Blocker, ...] = ()


class Acquisition(Record, frozen=True):
    lock: str
    holding: str | None = None


class Predicted(Record, frozen=True):
    test: str | None = None
    assumption: Assumption | None = None
    taken_through: Frame | None = None
    also_held_in: tuple[Frame, ...] = ()
    has_guessed_callers: bool = False


class Collective(Record, frozen=True):
    operation: str | None = None
    group: str | None = None
    number: int | None = None
    peer: int | None = None
    size: int | None = None
    late: tuple[int, ...] = ()
    joined: int | None = None
    was_left: bool = False


class ProcessGroup(Record, frozen=True):
    name: str
    description: str | None = None
    members: tuple[int, ...] | None = None
    issued: int | None = None
    finished: int | None = None
    latest: str | None = None
    pending: Collective | None = None
    queues: bool = False


class Raised(Record, frozen=True):
    type: str
    message: str | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None


class Branch(Record, frozen=True):
    kind: Literal["on-rank", "skips"]
    frame: int
    line: int


class Thread(Record, frozen=True):
    tid: int | None = None
    number: int | None = None
    name: str | None = None
    pthread: int | None = None
    frames: tuple[Frame, ...] = ()
    signal: str | None = None
    gil: Literal["holds", "waits"] | None = None
    activity: Literal["running", "asleep"] | None = None
    top_missing: bool = False
    samples: int = 1
    earlier: tuple[Frame, ...] = ()
    reading: Reading | None = None
    steady_frames: int = field(default=0, name="frozen_frames")
    mentions: tuple[int, ...] = ()
    hits: int = 0
    locks: tuple[LockUse, ...] = ()
    task: Task | None = None
    awaits: Awaited | None = None
    uses: tuple[ObjectUse, ...] = ()
    reach_known: bool = field(default=False, name="followed")
    unmoved_for: float = 0
    request: Request | None = None
    query: Query | None = None
    in_task: bool = False
    is_overdue: bool = False
    acquisition: Acquisition | None = None
    predicted: Predicted | None = None
    collective: Collective | None = None
    handling: Raised | None = None
    branch: Branch | None = None


class PrintedOwner(Record, frozen=True):
    tid: int
    address: int | None = None
    expression: str | None = None
    selected: int | None = None


class Package(Record, frozen=True):
    top_level: str
    name: str
    version: str


class Process(Record, frozen=True):
    pid: int | None = None
    threads: tuple[Thread, ...] = ()
    origin: Origin = "dump"
    input: str | None = None
    tools: tuple[str, ...] = ()
    command: str | None = None
    host: str | None = None
    rank: int | None = None
    world_size: int | None = None
    parent: int | None = None
    complete: bool = False
    forked: bool = False
    stopped: bool = False
    handlers: tuple[str, ...] = ()
    pause_ms: float | None = None
    owners: tuple[PrintedOwner, ...] = ()
    caught: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    deaths: tuple[str, ...] = ()
    handler_uses: tuple[ObjectUse, ...] | None = None
    task_raised: bool = False
    python_version: str | None = None
    packages: tuple[Package, ...] = ()
    process_groups: tuple[ProcessGroup, ...] = ()
    logged: tuple[str, ...] = ()


class ThreadRef(Record, frozen=True):
    process: int
    thread: int


class Edge(Record, frozen=True):
    thread: ThreadRef
    basis: EdgeBasis
    reason: str
    frame: int | None = None


class Resource(Record, frozen=True):
    kind: WaitKind
    name: str
    address: int | None
    waiters: tuple[Edge, ...]
    holders: tuple[Edge, ...]


class Step(Record, frozen=True):
    text: str
    frames: tuple[int, ...] = ()
    basis: EdgeBasis | None = None
    line: int | None = None
    source: str | None = None


class Column(Record, frozen=True):
    thread: ThreadRef
    steps: tuple[Step, ...]


class Finding(Record, frozen=True):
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
    signature: str | None = None
    schedule: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()


class Group(Record, frozen=True):
    threads: tuple[ThreadRef, ...]
    state: State
    doing: str
    place: int | None = None
    runtime_frames: tuple[int, ...] = ()
    where: str = ""


class PileUp(Record, frozen=True):
    resource: int
    threads: tuple[ThreadRef, ...]
    text: str


class RankGroup(Record, frozen=True):
    processes: tuple[int, ...]
    thread: ThreadRef
    doing: str
    odd: bool = False
    backend: ThreadRef | None = None


class Diagnosis(Record, frozen=True, kw_only=True):
    schema: int = SCHEMA
    revision: int = REVISION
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
    subjects: tuple[ThreadRef, ...] = ()
