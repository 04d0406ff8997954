"""Each rule on dumps: hits and near misses, captured or written small."""

import pytest

from samples.hang import SAMPLES
from tests.support import dump, gdb_dump, said
from triage import analyze

CAPTURED = [name for name, sample in SAMPLES.items() if sample.dump and sample.rule]
LOCK = "__lll_lock_wait < pthread_mutex_lock"
GIL = "pthread_cond_timedwait < take_gil < PyGILState_Ensure"
PYTHON = "cfunction_call < _PyEval_EvalFrameDefault"


@pytest.mark.parametrize("name", CAPTURED)
def test_sample_is_named(name):
    sample, diagnosis = SAMPLES[name], analyze(dump(f"{name}.gdb"))
    finding = (*diagnosis.findings, *diagnosis.leads)[0]
    assert (finding.rule, finding.confidence) == (sample.rule, sample.dump)
    sure = "crash" if sample.crashes else "deadlock"
    assert diagnosis.verdict == ("inconclusive" if sample.dump == "possible" else sure)
    names = {frame.function for ref in finding.threads for frame in diagnosis.thread(ref).frames}
    assert set(sample.blamed.split()) <= names


@pytest.mark.parametrize("name", [name for name in CAPTURED if not SAMPLES[name].crashes])
def test_near_miss_raises_no_alarm(name):
    assert analyze(dump(f"{name}.healthy.gdb")).verdict == SAMPLES[name].near_miss_dump


@pytest.mark.parametrize(
    "name", ["gil-held-wait", "mutex-reentry", "static-init-recursion", "signal-reentry"]
)
def test_lldb_gives_the_same_finding(name):
    finding = analyze(dump(f"{name}.lldb")).findings[0]
    assert (finding.rule, finding.confidence) == (name, "likely")


NEAR_MISSES = {
    "recursion on other objects": [
        f"{LOCK} < Node::visit (this=0x10000) +1 < walk < Node::visit (this=0x20000) +9 < main"
    ],
    "two locks, and a thread that could hold both": [
        "sleep < backup < main",
        "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock < pay",
        "__lll_lock_wait (futex=0x2000) < pthread_mutex_lock < refund",
    ],
    "two locks, and a waiting thread that Python can wake": [
        "clock_nanosleep < PyObject_Call < _PyEval_EvalFrameDefault",
        "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock < pay",
        "__lll_lock_wait (futex=0x2000) < pthread_mutex_lock < refund",
        "pthread_cond_wait < await_approval < audit",
    ],
    "locks in shared memory": [
        "__lll_lock_wait (futex=0x1000, private=128) < pthread_mutex_lock < pay < main",
        "__lll_lock_wait (futex=0x2000, private=128) < pthread_mutex_lock < refund",
    ],
    "the GIL's holder runs Python": [
        f"pthread_join < stop < {PYTHON}",
        f"{GIL} < callback",
        "PyObject_Hash < _PyEval_EvalFrameDefault",
    ],
    "the GIL has just been dropped": [
        f"pthread_join < stop < {PYTHON}",
        f"{GIL} < worker +1",
        "usleep < worker +9",
    ],
    "the GIL's holder waits with a timeout": [
        f"pthread_cond_timedwait < poll_once < {PYTHON}",
        f"{GIL} < callback",
    ],
    "another thread builds the static": [
        "syscall < __cxa_guard_acquire < config +1 < main",
        "read < parse < config +9 < worker",
    ],
    "a release, not a wait": ["futex_wake < pthread_mutex_unlock < f +1 < g < f +9 < main"],
    "a condition's waiter has given up its mutex": [
        "pthread_cond_wait (cond=0x2000, mutex=0x1000) < Queue::pop < worker",
        "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock < Queue::push < main",
    ],
    "a condition's waiter may have given up this mutex": [
        "pthread_cond_wait < Queue::pop < worker",
        f"{LOCK} < Queue::push < main",
    ],
    "the joined thread has just ended": [
        "pthread_join (threadid=4096) < Store::flush < main",
        f"{LOCK} < Store::put",
    ],
    "a peer waits its turn behind a join": [
        "pthread_join < Store::flush +9 < main",
        f"{LOCK} < Store::flush +1",
    ],
    "a pool with an idle worker": [
        "pthread_join < main",
        "syscall < std::__atomic_futex_unsigned_base::_M_futex_wait_until < job < ThreadPool::loop",
        "pthread_cond_wait < ThreadPool::loop",
    ],
}
# In these, each wait is seen to depend on a thread that is at work.
EXPLAINED = {
    "the GIL's holder runs Python",
    "a release, not a wait",
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_traps_raise_no_alarm(name):
    verdict = "no-deadlock" if name in EXPLAINED else "inconclusive"
    assert analyze(gdb_dump(*NEAR_MISSES[name])).verdict == verdict


def test_a_thread_in_the_code_of_a_lock_but_not_in_its_futex_call_is_running():
    inner = "__pthread_rwlock_rdlock_full64 (rwlock=0x2000)"
    text = gdb_dump(
        "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock < Store::count < Store::get < main",
        f"{inner} < Store::scan",
    )
    assert analyze(text).verdict == "deadlock"
    with_lines = text.replace(f"{inner} from /opt/app", f"{inner} at pthread_rwlock_common.c:353")
    assert analyze(with_lines).verdict != "deadlock"


def test_a_condition_waiter_can_hold_another_mutex():
    diagnosis = analyze(
        gdb_dump(
            "pthread_cond_wait (cond=0x2000, mutex=0x3000) < Queue::pop < worker",
            "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock < Queue::push < main",
        )
    )
    assert said(diagnosis) == ("inconclusive", "join-under-lock", "possible")


def test_a_static_reentered_under_dlopen_is_said_to_depend_on_load_order():
    stack = "syscall < __cxa_guard_acquire < context +1 < Context::Context < context +9 < _GLOBAL__sub_I_a.cpp < _dl_init < dlopen"
    assert "static initialiser under dlopen" in analyze(gdb_dump(stack)).summary


def test_reentry_through_a_destructor_points_at_the_outer_function():
    fix = analyze(dump("mutex-reentry.gdb")).findings[0].fix
    assert fix.startswith("in SessionTable::close_last, move the object out")


def test_a_hung_crash_handler_reports_the_crash_too():
    text = gdb_dump(
        "__lll_lock_wait_private < malloc < on_fault < __restore_rt < abort < _int_malloc < malloc < main"
    )
    assert [(f.rule, f.severity) for f in analyze(text).findings] == [
        ("signal-reentry", "deadlock"),
        ("crash", "crash"),
    ]


def test_a_printed_owner_is_used():
    text = (
        gdb_dump("sleep < main", f"{LOCK} < resume")
        + "(gdb) p job.lock\n$1 = {__data = {__lock = 2, __owner = 102}}\n"
    )
    assert analyze(text).findings[0].rule == "mutex-reentry"
    assert said(analyze(text.replace("= 102", "= 101")))[:2] == ("inconclusive", "slow-holder")


def test_a_missing_gil_holder_is_said_to_be_missing():
    diagnosis = analyze(gdb_dump("pause < main", f"{GIL} < callback").partition("\n\n")[0])
    assert diagnosis.verdict == "inconclusive"
    assert "the GIL's holder is not in this dump" in diagnosis.summary
    assert diagnosis.next_commands[0] == "triage attach PID"


def test_contention_names_the_thread_that_the_others_wait_for():
    diagnosis = analyze(
        gdb_dump("poll < main", "hash < serve +9", f"{LOCK} < serve +1", f"{LOCK} < serve +1")
    )
    assert diagnosis.verdict == "inconclusive", "where it stands only suggests that it has the lock"
    assert diagnosis.summary == (
        "2 threads wait for a mutex in serve; the holder may be thread 2, which runs in hash (app)."
    )


def test_a_wait_for_a_child_can_end():
    assert analyze(gdb_dump("wait4 < run < main", "pthread_cond_wait < consume")).findings == ()


def test_the_gil_assertion_in_a_log_is_a_hazard():
    line = "RuntimeError: Holding GIL before a blocking operation!  Please release the GIL\n"
    alone, beside = analyze(line), analyze(line + gdb_dump("poll < main"))
    assert (alone.verdict, beside.verdict) == ("inconclusive", "no-deadlock")
    assert [(f.rule, f.severity) for f in alone.findings] == [("gil-held-blocking", "hazard")]


def test_a_ring_of_ten_thousand_threads():
    count = 10_000
    ring = [
        f"futex_wait (expected={102 + (n + 1) % count}) < pthread_join < stage"
        for n in range(count)
    ]
    (finding,) = analyze(gdb_dump("pause < main", *ring)).findings
    assert (finding.rule, finding.confidence, len(finding.threads)) == (
        "join-cycle",
        "proven",
        count,
    )
