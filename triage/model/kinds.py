"""What each kind of wait is like."""

from typing import Literal, NamedTuple

# docs/extending.md says what each kind means.
WaitKind = Literal[
    "mutex", "read-lock", "write-lock", "guard", "once", "python-lock",
    "gil", "gil-handoff", "parked", "stop-world", "world-stopped",
    "join", "future", "condition", "semaphore", "barrier", "python-wait", "futex",
    "spin", "device", "collective", "child", "worker", "pipe-read", "pipe-write",
    "sleep", "io",
    "file-lock", "permit", "room", "receive", "send", "disk", "socket-read", "socket-write",
    "event", "item", "task", "loop", "fifo-open", "system-call", "database-lock",
]  # fmt: skip

Kind = WaitKind | Literal["running", "unknown"]


class Traits(NamedTuple):
    noun: str
    owned: bool = False  # one actor has it, or is it, and the wait is for that actor
    lock: bool = False  # its owner took it with a call, and must release it with another
    signalled: bool = False  # no owner: any code that can reach it may end the wait
    by_handler: bool = False  # a signal handler may end the wait
    ends_alone: bool = False  # the wait needs no actor that we follow
    across: bool = False  # the actors that can end it are in other processes
    serves: bool = False  # a loop that has no work may wait like this
    owed: bool = False  # some actor has undertaken to end it


TRAITS: dict[Kind, Traits] = {
    "mutex": Traits("mutex", owned=True, lock=True),
    "read-lock": Traits("reader-writer lock", owned=True, lock=True),
    "write-lock": Traits("reader-writer lock", owned=True, lock=True),
    "guard": Traits("static", owned=True, lock=True),
    "once": Traits("once-flag", owned=True, lock=True),
    "file-lock": Traits("file lock", owned=True, lock=True),
    "database-lock": Traits("lock in a database", owned=True, lock=True),
    "python-lock": Traits("Python lock", owned=True, lock=True, by_handler=True),
    "gil": Traits("the GIL", owned=True),
    "gil-handoff": Traits("another thread to take the GIL", owned=True),
    "parked": Traits("an interpreter that has shut down", owned=True),
    "stop-world": Traits("every thread to pause", owned=True),
    "world-stopped": Traits("the end of a stop-the-world pause", owned=True),
    "join": Traits("thread to end", owned=True, serves=True),
    "condition": Traits("condition", signalled=True, serves=True),
    "semaphore": Traits("semaphore", signalled=True, by_handler=True, serves=True),
    "futex": Traits("wake-up", signalled=True, by_handler=True, serves=True),
    "python-wait": Traits(
        "Python lock, queue or event", signalled=True, by_handler=True, serves=True
    ),
    "spin": Traits("flag that it polls", signalled=True, by_handler=True, serves=True),
    "future": Traits("result", signalled=True, owed=True),
    "barrier": Traits("barrier", signalled=True, owed=True),
    "permit": Traits("permit", signalled=True),
    "room": Traits("room in a queue", signalled=True),
    "event": Traits("event", signalled=True, by_handler=True, serves=True),
    "item": Traits("item from a queue", signalled=True, by_handler=True, serves=True),
    "task": Traits("task", owned=True, serves=True),
    "loop": Traits("its event loop", owned=True),
    "unknown": Traits("call to return", signalled=True),
    "child": Traits("child process", across=True, serves=True),
    "worker": Traits("worker process", across=True),
    "pipe-read": Traits("pipe to be written", across=True, by_handler=True, serves=True),
    "pipe-write": Traits("full pipe to be read", across=True),
    "socket-read": Traits("socket to be written", across=True, serves=True),
    "socket-write": Traits("full socket to be read", across=True),
    "collective": Traits("collective"),
    "device": Traits("GPU operation", ends_alone=True),
    "receive": Traits("input", ends_alone=True, serves=True),
    "send": Traits("its output to be taken", ends_alone=True),
    "disk": Traits("the disk", ends_alone=True),
    "fifo-open": Traits("the other end of a FIFO to be opened", ends_alone=True),
    "system-call": Traits("system call that triage does not know", ends_alone=True),
    "io": Traits("input or a signal", ends_alone=True, serves=True),
    "sleep": Traits("time to pass", ends_alone=True, serves=True),
    "running": Traits("nothing", ends_alone=True),
}

LOCKS = frozenset(kind for kind, traits in TRAITS.items() if traits.lock)
# Nobody waits like this for want of work.
MID_TASK = LOCKS | {
    "gil", "future", "barrier", "permit", "room", "worker", "collective", "device",
    "pipe-write", "socket-write", "send", "disk", "fifo-open",
}  # fmt: skip
# When such a wait ends, the process may have something new to do.
BRINGS_WORK = frozenset({
    "running", "unknown", "system-call", "io", "receive", "send", "disk", "child",
    "pipe-read", "socket-read", "socket-write",
})  # fmt: skip
JOINS: tuple[Kind, ...] = ("join", "task", "child")  # waits for another actor to end
PIPES: tuple[Kind, ...] = ("pipe-read", "pipe-write")
SOCKETS: tuple[Kind, ...] = ("socket-read", "socket-write")
# A process has one of each, or one for each sub-interpreter.
OF_INTERPRETER = frozenset({"gil", "gil-handoff", "parked", "stop-world", "world-stopped"})
