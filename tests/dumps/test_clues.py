"""Each source of clues by itself: a hit, and a near miss that differs in one thing."""

from importlib import import_module

import pytest
from msgspec.structs import replace

from tests.support import ROOT, gdb_dump, sample_snapshot
from triage import analyze, catalogue
from triage.analysis.clues.clue import Strength
from triage.analysis.graph import graph_of
from triage.model.service import Blocker, Query, Request
from triage.model.snapshot import (
    Awaited,
    Frame,
    LockUse,
    ObjectUse,
    Predicted,
    Process,
    Reading,
    Snapshot,
    Thread,
)

LOCK = "__lll_lock_wait < pthread_mutex_lock"
LOCK_AT = "__lll_lock_wait (futex=0x50010) < pthread_mutex_lock"
WAIT = "pthread_cond_wait"
FUTURE = "syscall < std::__atomic_futex_unsigned_base::_M_futex_wait_until"
GIL = "pthread_cond_timedwait < take_gil < PyGILState_Ensure"
GUARD = "syscall < __cxa_guard_acquire"
PYTHON = "cfunction_call < _PyEval_EvalFrameDefault"
TASK = "std::packaged_task::operator() () < drain"


def dumped(*stacks, after=""):
    return analyze(gdb_dump(*stacks) + after).snapshot()


def live(*threads, **facts):
    """Each thread is its functions, innermost first, and its reading."""
    made = (
        Thread(100 + n, frames=tuple(Frame(name, module="app") for name in stack.split(" < ")), reading=reading)
        for n, (stack, reading) in enumerate(threads)
    )  # fmt: skip
    return Snapshot((Process(100, tuple(made), "live", complete=True, **facts),))


def predicted(mark):
    thread = Thread(1, reading=Reading("mutex", 0x5000, owner=1), predicted=mark)
    return Snapshot((Process(100, (thread,), "audit"),))


def inside_with(expression):
    """As in a Python whose objects are not read. The second thread waits for `stock_lock`."""
    holder = Frame("reserve", file="shop.py", python=True, within=(expression,))
    waiter = Frame("cancel", file="shop.py", python=True, source="with stock_lock:")
    threads = Thread(100, frames=(holder,)), Thread(101, frames=(waiter,))
    return Snapshot((Process(100, threads),))


def clues(source, snapshot):
    """Whom the source's clues on any resource are about: `thread index or absence: strength`."""
    found = import_module(f"triage.analysis.clues.{source}").clues
    process = graph_of(snapshot, catalogue.load()).processes[0]
    return {
        (clue.actor.ref.thread if clue.actor else clue.absence, None if clue.against else clue.strength)
        for resource in process.resources
        for clue in found(resource, process)
    }  # fmt: skip


SLEEPER = ("nanosleep < main", Reading("sleep", timed=True))
OWNER = "(gdb) p job.lock\n$1 = {__data = {__lock = 2, __owner = 101}}\n"
PIPES = sample_snapshot("pipe-deadlock")
WAITS = (f"{LOCK} < pay", Reading("mutex", 0x5000))
SOCKET = Reading("socket-read", 7, peers=(100,), peer_end=8)
FILE = Reading("file-lock", peers=(100,), endpoint="/run/app.lock")


def with_use(snapshot, use):
    """The main thread's."""
    (process,) = snapshot.processes
    main, *others = process.threads
    return Snapshot((replace(process, threads=(replace(main, locks=(use,)), *others)),))


WANTS = Awaited("python-lock", "100:a0", "Lock", "release")
EXPECTS = Awaited("future", "100:b0", "Future", "resolve", parts=("100:b0",))


def with_objects(awaited, use):
    """The second thread waits on the object, and the main thread has that part in it."""
    (process,) = live(SLEEPER, ("sem_wait < pay", Reading("futex", 0x5000))).processes
    main, waiter = process.threads
    main = replace(main, frames=[main.frames[0], Frame("main", file="app.py", python=True)])
    threads = replace(main, uses=(use,), reach_known=True), replace(waiter, awaits=awaited)
    return Snapshot((replace(process, threads=threads),))


ROW = Awaited("database-lock", "lock for socket:[7]", "lock in PostgreSQL", "release")
DRY = Awaited("permit", "100:d0", "connection pool", "release", capacity=1, borrowed=1)
RESULT = Awaited("future", "job ab", "result", "resolve", parts=("job 1",), external=True)


def in_service(awaited, use=None, request=None):
    """The statement that waits is kept from its lock by the session of socket 8."""
    (process,) = with_objects(awaited, use or ObjectUse("", "has")).processes
    main, waiter = process.threads
    blocker = Blocker(900, "idle in transaction", "socket:[8]", (100,))
    query = Query("PostgreSQL", "socket:[7]", waits_for_lock=True, blockers=(blocker,))
    threads = replace(main, request=request), replace(waiter, query=query)
    return Snapshot((replace(process, threads=threads, python_version="3.11.2"),))


def in_python(*stacks):
    """Each stack is `file:function`s, innermost first."""
    calls = ([call.split(":") for call in stack.split()] for stack in stacks)
    frames = ([Frame(name, file=file, python=True) for file, name in each] for each in calls)
    return Snapshot((Process(100, tuple(Thread(100 + n, frames=f) for n, f in enumerate(frames))),))


def shutting_down(file):
    task = "tiles.py:render concurrent/futures/thread.py:run"
    return in_python(f"threading.py:join {file}:shutdown", task)


CASES = {
    "databases": (
        in_service(ROW, ObjectUse("socket:[8]", "borrows", "release", 1, 9)),
        in_service(ROW, ObjectUse("socket:[8]", "keeps", "release", 1)),
        (0, Strength.HOLDS),
    ),
    "joins: an executor's shutdown": (
        shutting_down("concurrent/futures/thread.py"),
        shutting_down("shop.py"),
        (1, Strength.RELATED),
    ),
    "joins: the same file": (
        in_python("threading.py:join mail.py:close", "mail.py:deliver"),
        in_python("threading.py:join mail.py:close", "other.py:deliver"),
        (1, Strength.BUSY),
    ),
    "pools": (
        in_service(DRY, ObjectUse(DRY.key, "borrows", "release", 1, 9)),
        in_service(replace(DRY, capacity=2), ObjectUse(DRY.key, "borrows", "release", 1, 9)),
        (0, Strength.HOLDS),
    ),
    "requests": (
        in_service(RESULT, request=Request("render", "job 1", is_job=True)),
        in_service(RESULT, request=Request("render", "job 2", is_job=True)),
        (0, Strength.HOLDS),
    ),
    "object_holders": (
        with_objects(WANTS, ObjectUse(WANTS.key, "holds", "release", 1, 9)),
        with_objects(WANTS, ObjectUse(WANTS.key, "doubted", "release", 1, 9)),
        (0, Strength.HOLDS),
    ),
    "runners": (
        with_objects(EXPECTS, ObjectUse(EXPECTS.key, "runs", frame=1)),
        with_objects(EXPECTS, ObjectUse("100:c0", "runs", frame=1)),
        (0, Strength.HOLDS),
    ),
    "reach: it can signal": (
        with_objects(EXPECTS, ObjectUse(EXPECTS.key, "can", "resolve")),
        with_objects(EXPECTS, ObjectUse(EXPECTS.key, "may", "resolve")),
        (0, Strength.RELATED),
    ),
    "reach: it cannot": (
        with_objects(EXPECTS, ObjectUse(EXPECTS.key, "has")),
        with_objects(EXPECTS, ObjectUse(EXPECTS.key, "may", "resolve")),
        (0, None),
    ),
    "lock_sites: a guard": (
        with_use(live(SLEEPER, WAITS), LockUse(1, "guarded", 9, address=0x4FF8, size=16)),
        with_use(live(SLEEPER, WAITS), LockUse(1, "guarded", 9, address=0x4FF8, size=8)),
        (0, Strength.HOLDS),
    ),
    "lock_sites: given up for a condition": (
        with_use(live(SLEEPER, WAITS), LockUse(1, "guarded", 9, address=0x5000)),
        with_use(
            live((f"{WAIT} < main", Reading("futex", 0x6000)), WAITS),
            LockUse(1, "guarded", 9, address=0x5000),
        ),
        (0, Strength.HOLDS),
    ),
    "sockets": (
        live(("read < ask < main", replace(SOCKET, address=8, peer_end=7)), ("read < f", SOCKET)),
        live(("read < ask < main", replace(SOCKET, address=9, peer_end=6)), ("read < f", SOCKET)),
        (0, Strength.RELATED),
    ),
    "file_locks": (
        live(("flock < append < main", FILE)),
        live(("flock < append < main", FILE), SLEEPER),
        (0, Strength.HOLDS),
    ),
    "memory: a stored owner": (
        live(SLEEPER, (f"{LOCK} < pay", Reading("mutex", 0x5000, owner=100))),
        live(SLEEPER, (f"{LOCK} < pay", Reading("mutex", 0x5000))),
        (0, Strength.HOLDS),
    ),
    "memory: a printed owner": (
        dumped("sleep < main", f"{LOCK} < pay", after=OWNER),
        dumped("sleep < main", f"{LOCK} < pay", f"{LOCK} < refund", after=OWNER),
        (0, Strength.HOLDS),
    ),
    "memory: an owner printed by itself": (
        dumped("sleep < main", f"{LOCK} < pay", after="(gdb) p m.__data.__owner\n$1 = 101\n"),
        dumped("sleep < main", f"{LOCK} < pay", after="(gdb) p m.__data.__count\n$1 = 101\n"),
        (0, Strength.HOLDS),
    ),
    "library_locks": (
        dumped("sleep < init < _dl_open < dlopen < main", f"{LOCK} < dlsym < find"),
        dumped("sleep < init < main", f"{LOCK} < dlsym < find"),
        (0, Strength.HOLDS),
    ),
    "with_blocks": (
        inside_with("stock_lock"),
        inside_with("orders_lock"),
        (0, Strength.PAST_THE_CALL),
    ),
    "initialisers: past the guard": (
        dumped("read < load < config +9 < main", f"{GUARD} < config +1 < work"),
        dumped("read < load < other +9 < main", f"{GUARD} < config +1 < work"),
        (0, Strength.HOLDS),
    ),
    "initialisers: in the once's callback": (
        dumped(
            "pthread_once < get (this=0x10000) < fill < pthread_once < get (this=0x10000) < main"
        ),
        dumped(
            "pthread_once < get (this=0x10000) < fill < pthread_once < get (this=0x20000) < main"
        ),
        (0, Strength.HOLDS),
    ),
    "gil: it left Python": (
        dumped(f"pthread_join < stop < {PYTHON}", f"{GIL} < report"),
        dumped(f"pthread_join < stop < THPEngine_run_backward < {PYTHON}", f"{GIL} < report"),
        (0, Strength.RELATED),
    ),
    "reentry: the function again": (
        dumped(f"{LOCK} < log +1 < format < log +9 < main"),
        dumped(f"{LOCK} < log +1 < format < log +1 < main"),
        (0, Strength.PAST_THE_CALL),
    ),
    "reentry: the class again": (
        dumped(f"{LOCK} < Bus::size < on_event < Bus::emit < main"),
        dumped(f"{LOCK} < bus::size < on_event < bus::emit < main"),  # a namespace, or a crate
        (0, Strength.RELATED),
    ),
    "reentry: across a signal": (
        dumped(f"{LOCK} < log < on_alarm < __restore_rt < log +9 < main"),
        dumped(f"{LOCK} < log < on_alarm < __restore_rt < scan +9 < main"),
        (0, Strength.HOLDS),
    ),
    "same_code: past the call": (
        dumped("hash < serve +9 < main", f"{LOCK} < serve +1"),
        dumped("hash < serve (this=0x10000) +9 < main", f"{LOCK} < serve (this=0x20000) +1"),
        (0, Strength.PAST_THE_CALL),
    ),
    "same_code: the same class": (
        dumped("hash < Cache::fill < main", f"{LOCK} < Cache::find"),
        dumped("hash < Cache::fill()::{lambda()#1}::operator() () < main", f"{LOCK} < Cache::find"),
        (0, Strength.RELATED),
    ),
    "pointers: into the object": (
        dumped("hash < fill (this=0x50000) < main", f"{LOCK_AT} < find"),
        dumped("hash < fill (this=0x60000) < main", f"{LOCK_AT} < find"),
        (0, Strength.RELATED),
    ),
    "pointers: given up for a condition": (
        dumped(f"{WAIT} (mutex=0x50010) < pop < main", f"{LOCK_AT} < push"),
        dumped(f"{WAIT} (mutex=0x70010) < pop < main", f"{LOCK_AT} < push"),
        (0, None),
    ),
    "peers": (PIPES, Snapshot(PIPES.processes[:1]), (0, Strength.BUSY)),
    "fork": (
        live((f"{LOCK} < localtime < stamp < main", Reading("mutex", 0x5000)), forked=True),
        live((f"{LOCK} < localtime < stamp < main", Reading("mutex", 0x5000))),
        ("parent", Strength.BUSY),
    ),
    "shutdown": (
        dumped("pthread_join < flush < exit < main", f"{WAIT} < pack"),
        dumped("pthread_join < flush < main", f"{WAIT} < pack"),
        (0, Strength.BUSY),
    ),
    "workers: the next stage": (
        dumped("pause < main", f"{WAIT} < push < fetch", f"{WAIT} < push < parse"),
        dumped("pause < main", f"{WAIT} < push < fetch", f"{WAIT} < pop < parse"),
        (2, Strength.BUSY),
    ),
    "workers: permits": (
        dumped("pause < main", *["sem_wait < query < handle"] * 2),
        dumped("pause < main", *["sem_wait < handle"] * 2),
        (1, Strength.BUSY),
    ),
    "workers: the loop": (
        dumped(f"{FUTURE} < on_click < g_main_context_dispatch < main"),
        dumped(f"{FUTURE} < on_click < main"),
        (0, Strength.BUSY),
    ),
    "workers: the pool": (
        dumped("pause < main", f"{FUTURE} < bake < {TASK}"),
        dumped("pause < main", f"{FUTURE} < bake < {TASK}", f"{WAIT} < drain"),
        (1, Strength.BUSY),
    ),
    "workers: a colleague": (
        dumped("pause < main", "pthread_barrier_wait < relax +9", "smooth < relax +1"),
        dumped("pause < main", "pthread_barrier_wait < relax +9", "smooth < other +1"),
        (2, Strength.RELATED),
    ),
    "position: mid-task": (
        dumped("pause < main", "hash < fill", f"{LOCK} < find"),
        dumped("pause < main", "usleep < fill", f"{LOCK} < find"),
        (1, Strength.BUSY),
    ),
    "position: one of many": (
        dumped("pause < main", f"{LOCK_AT} < fill", f"{LOCK} < find"),
        dumped("pause < main", *[f"{LOCK_AT} < fill"] * 2, *[f"{LOCK} < find"] * 2),
        (1, Strength.BUSY),
    ),
    "anyone: a timer may hold a lock, but no idle helper": (
        dumped("pause < main", "usleep < tick", f"{LOCK} < find"),
        dumped("pause < main", f"{WAIT} < blas_thread_server", f"{LOCK} < find"),
        (1, Strength.UNLIKELY),
    ),
    "anyone: a handler": (
        live(SLEEPER, ("sem_wait < reload", Reading("futex", 0x5000)), handlers=("SIGTERM",)),
        live(SLEEPER, (f"{WAIT} < reload", Reading("futex", 0x5000)), handlers=("SIGTERM",)),
        ("unseen", Strength.PAUSED),
    ),
    "anyone: a handler, for a main thread at rest": (
        live((f"{FUTURE} < main", Reading("future", 0x5000)), handlers=("SIGTERM",)),
        live((f"{FUTURE} < flush < exit < main", Reading("future", 0x5000)), handlers=("SIGTERM",)),
        ("unseen", Strength.PAUSED),
    ),
    "audit: an order that was seen": (
        predicted(Predicted()),
        predicted(None),
        (0, Strength.HOLDS),
    ),
    "anyone: shared memory": (
        dumped("__lll_lock_wait (futex=0x5000, private=128) < pthread_mutex_lock < main"),
        dumped("__lll_lock_wait (futex=0x5000, private=0) < pthread_mutex_lock < main"),
        ("unseen", Strength.PAUSED),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_hit_and_near_miss(name):
    hit, near_miss, clue = CASES[name]
    source = name.partition(":")[0]
    assert clue in clues(source, hit)
    assert clue not in clues(source, near_miss)


def test_every_source_has_a_case():
    files = {path.stem for path in (ROOT / "triage/analysis/clues").glob("*.py")}
    assert files - {"__init__", "clue"} == {name.partition(":")[0] for name in CASES}
