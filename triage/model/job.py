"""What was seen of a rank of a distributed job: its groups, and the collective that it waits in."""

from typing import Literal

from msgspec import Struct

DEFAULT_GROUP = "0"  # as PyTorch names it
EVERY_RANK: tuple[int, ...] = ()  # as a group's members; a large job would list them too often

# Operations that are no collective of a whole group. The catalogue names the others.
SEND, RECEIVE, BATCH = "send", "recv", "batch_isend_irecv"
PAIRWISE = (SEND, RECEIVE, BATCH)
JOINS_JOB, JOINS_GROUP = "rendezvous", "new_group"
RENDEZVOUS = (JOINS_JOB, JOINS_GROUP)
STORE = "store"  # a wait for a key, which any rank may set
MONITORED_BARRIER = "monitored_barrier"
UNRECORDED = (*PAIRWISE, *RENDEZVOUS, STORE, MONITORED_BARRIER)  # by gloo's flight recorder


class Collective(Struct, frozen=True, gc=False):
    """A call that needs other ranks. What is not known of it is None."""

    operation: str | None = None
    group: str | None = None  # its name, which is the same on every member
    number: int | None = None  # among the group's collectives
    peer: int | None = None  # of a send or a receive; or the root, as of a broadcast
    size: int | None = None  # in elements, where every member must give as many
    late: tuple[int, ...] = ()  # the ranks that its own error names
    joined: int | None = None  # of a rendezvous: how many had come
    was_left: bool = False  # the rank went on to many later ones


class ProcessGroup(Struct, frozen=True, gc=False):
    """How far one rank has got in a group."""

    name: str
    description: str | None = None
    members: tuple[int, ...] | None = None
    issued: int | None = None  # the number of its latest collective
    finished: int | None = None
    latest: str | None = None  # the operation of that latest one
    pending: Collective | None = None  # the oldest call that has not finished
    queues: bool = False  # a GPU runs its calls in turn, so to issue one is not yet to join it


class Raised(Struct, frozen=True, gc=False):
    """An exception, and the innermost of the program's own frames that it came through."""

    type: str
    message: str | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None


class Branch(Struct, frozen=True, gc=False):
    """A hint: the statement by which some ranks may come to miss a collective."""

    kind: Literal["on-rank", "skips"]
    frame: int
    line: int
