"""What a stack shows by itself, as a user sees it: idle or mid-task, the place, a crash."""

import pytest

from tests.support import gdb_dump, said
from triage import analyze, catalogue
from triage.analysis.stack import Stack
from triage.hints.poll_loops import retries_lock
from triage.model.snapshot import Frame
from triage.parse.frames.values import arguments

LOCK = "__lll_lock_wait < pthread_mutex_lock"
WAIT = "pthread_cond_wait"
SERVER = "epoll_wait < main"

IDLE = [
    f"{WAIT} < pack",
    f"{WAIT} < Queue::pop < pack",
    f"{WAIT} < Event::wait < Packer::worker_loop < Thread::entry < launch",
    "sem_wait < pack",
    "nanosleep < snooze < beat",
    "poll < listen_once < watch < launch",
    "fsync < flush < pack",
    "hash < pack",
]
NOT_SEEN_TO_END = [
    f"{WAIT} < look_up < pack",
    f"{WAIT} < Queue::push < pack",
    f"{WAIT} < Queue::pop < Packer::~Packer < pack",
    "fcntl < lock_spool < pack",
    "ioctl () from /lib/libc.so.6 < pack",
    "send < reply < pack",
    "hash < on_signal < __restore_rt < hash < pack",
]


@pytest.mark.parametrize("stack", IDLE)
def test_idle_or_working_threads_earn_the_all_clear(stack):
    assert said(analyze(gdb_dump(SERVER, stack))) == ("no-deadlock",)


@pytest.mark.parametrize("stack", NOT_SEEN_TO_END)
def test_other_threads_do_not(stack):
    text = gdb_dump(SERVER, stack).replace("libc.so.6 from /opt/app", "libc.so.6")
    assert analyze(text).verdict == "inconclusive"


def test_a_known_function_beneath_an_unknown_top_names_the_wait():
    (group,) = analyze(gdb_dump("?? < PyThread_acquire_lock_timed < ??")).groups
    assert group.doing == "waits for a Python lock, queue or event"


def test_a_main_thread_that_waits_beside_timers_alone_gets_a_lead():
    timer = "nanosleep < beat"
    assert said(analyze(gdb_dump(f"{WAIT} < main", timer)))[1] == "unanswered-wait"
    assert said(analyze(gdb_dump(f"{WAIT} < main", timer, "accept < admit"))) == ("no-deadlock",)


def test_a_lead_is_about_the_awaited_thread_and_not_its_joiner():
    stopping = analyze(gdb_dump("pthread_join < Packer::stop < main", "accept < Packer::admit"))
    assert [stopping.thread(ref).number for ref in stopping.leads[0].threads] == [2]
    serving = analyze(gdb_dump("pthread_join < Packer::start < main", "accept < Packer::admit"))
    assert said(serving) == ("no-deadlock",)


def test_a_pile_up_is_shown_though_another_thread_runs():
    diagnosis = analyze(gdb_dump(SERVER, "hash < scan", *[f"{WAIT} < find_table < query"] * 50))
    assert diagnosis.summary.startswith("50 threads wait for a condition in find_table")
    assert len(diagnosis.pile_ups[0].threads) == 50


def test_a_colleague_at_work_explains_a_wait_unless_it_is_in_the_middle_of_a_task():
    def verdict(wait):
        waiters = [f"{wait} < find_table < query < connection"] * 3
        return analyze(gdb_dump(SERVER, "hash < insert < connection", *waiters)).verdict

    assert (verdict(WAIT), verdict("pthread_barrier_wait")) == ("no-deadlock", "inconclusive")


def test_a_collective_that_polls_is_one_also_while_it_passes_a_lock():
    inner = "pthread_mutex_lock < PMPI_Allreduce < step < main"
    assert "in all_reduce" in analyze(gdb_dump(inner)).summary
    assert "a mutex" in analyze(gdb_dump(f"__lll_lock_wait < {inner}")).summary


def test_an_extensions_entry_point_is_no_wrapper_of_its_python_caller():
    inner = [Frame(name, module="ext.so") for name in ("__lll_lock_wait", "lock_state")]

    def place(caller):
        return Stack([*inner, caller], catalogue.load(), True, False, False).place

    assert place(Frame("run", file="app.py", python=True)) == 1
    assert place(Frame("run", module="ext.so")) == 2


def test_py_spy_is_believed_that_a_thread_is_asleep():
    text = 'Thread 7 ({}): "MainThread"\n    fetch (app.py:9)\n    <module> (app.py:20)\n'
    assert said(analyze(text.format("idle"))) == ("inconclusive", "unanswered-wait", "possible")
    assert said(analyze(text.format("active"))) == ("inconclusive",)


@pytest.mark.parametrize(
    ("frames", "place"),
    [
        ("Locker::Locker < pay", "pay"),
        ("mutex_enter < pay", "pay"),
        ("SpinLock::lock < Guard::Guard < pay", "pay"),
        ("?? < pay", "pay"),
        ("operator() () < pay", "pay"),
        ("flush_under_lock < pay", "flush_under_lock"),
        ("Account::debit < pay", "Account::debit"),
    ],
)
def test_the_place_is_no_wrapper(frames, place):
    summary = analyze(gdb_dump(SERVER, *[f"{LOCK} < {frames}"] * 2)).summary
    assert f"for a mutex in {place} (app)" in summary


def test_a_sleep_inside_a_lock_is_a_wait_but_never_a_sure_one():
    stacks = ["usleep < Table::lock < compact", f"{LOCK} < insert"]
    assert said(analyze(gdb_dump(SERVER, *stacks))) == ("inconclusive", "lock-order", "possible")


@pytest.mark.parametrize(
    ("source", "retries"),
    [
        ("while (!m.try_lock())\n    pause_briefly();", True),
        ("for (;;) {\n    sleep(1);\n    if (pthread_mutex_trylock(&m) == 0) break;\n}", True),
        (
            "while True:\n    time.sleep(1)\n    if lock.acquire(blocking=False):\n        return",
            True,
        ),
        ("for (;;) {\n    sleep(1);\n    if (m.try_lock()) { flush(); m.unlock(); }\n}", False),
        ("if (m.try_lock())\n    sleep(1);", False),
    ],
)
def test_retry_loops(tmp_path, source, retries):
    (path := tmp_path / "source").write_text(source)
    assert retries_lock(path, 2) == retries


CRASHES = {
    "raise < abort < check < main": ("crash", "crash", "likely"),
    "google::FailureSignalHandler < __restore_rt < parse < main": ("crash", "crash", "likely"),
    "on_signal (n=11) < __restore_rt < parse < main": ("inconclusive", "crash", "possible"),
    "on_signal (signum=14) < __restore_rt < parse < main": ("inconclusive",),
    "on_crash < __restore_rt < parse < main": ("inconclusive", "crash", "possible"),
    "Node::size (this=0x18) < main": ("inconclusive", "crash", "possible"),
    "Node::size (this=0x18000) < main": ("no-deadlock",),
    "walk < " * 1000 + "main": ("inconclusive", "crash", "possible"),
    "walk < " * 100 + "main": ("no-deadlock",),
}


@pytest.mark.parametrize("stack", CRASHES, ids=lambda stack: f"{stack[:24]}-{len(stack)}")
def test_a_crash_with_no_signal_line(stack):
    assert said(analyze(gdb_dump(stack))) == CRASHES[stack]


def test_arguments_are_values_and_strings_are_not():
    text = gdb_dump('f (name=0x4000 "a, mutex=0x99", n=n@entry=3, m=@0x5010 <locks+16>) < main')
    values = arguments(analyze(text).processes[0].threads[0], 0)
    assert values == {"name": (0x4000, None), "n": (3, None), "m": (0x5010, "locks+16")}
