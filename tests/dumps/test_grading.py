"""What facts and guesses can earn."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import gdb_dump, said
from triage import analyze
from triage.analysis.components import strongly_connected
from triage.analysis.grading import Basis, Doubt, Evidence, grade

READ, SHOWN, GUESSED = Basis.READ, Basis.SHOWN, Basis.GUESSED
LOCK = "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock"
PYTHON = "_PyEval_EvalFrameDefault < Py_RunMain"


@pytest.mark.parametrize(
    ("evidence", "confidence"),
    [
        (Evidence((READ, READ)), "proven"),
        (Evidence((READ, READ), can_be_interrupted=True), "likely"),
        (Evidence((READ, SHOWN)), "likely"),
        (Evidence((READ, GUESSED)), "possible"),
        (Evidence((READ, GUESSED), is_surely_stuck=True), "likely"),
        (Evidence((READ, READ), frozenset({Doubt.WAIT_MAY_END})), "possible"),
    ],
)
def test_grade(evidence, confidence):
    assert grade(evidence) == confidence


def test_beside_a_timer_only_a_fact_keeps_a_finding_sure():
    guessed = f"{LOCK} < log +1 < format < log +9 < main"
    shown = "syscall < __cxa_guard_acquire < config +1 < load < config +9 < main"

    def verdicts(stack):
        return [analyze(gdb_dump(stack, *more)).verdict for more in ([], ["usleep < tick"])]

    assert verdicts(guessed) == ["deadlock", "inconclusive"]
    assert verdicts(shown) == ["deadlock", "deadlock"]


UNEARNED = {
    "a lock beneath Python that is not shown": (
        f"sem_wait < PyThread_acquire_lock_timed < lock_PyThread_acquire_lock < {PYTHON}",
        f"select < select_select < {PYTHON}",
    ),
    "a pipe beneath Python that is not shown": (
        f"read < _Py_read < {PYTHON}",
        f"clock_nanosleep < time_sleep < {PYTHON}",
    ),
    "a sleep in a signal handler": (
        "sleep < wait_here < __restore_rt < parse < main",
        "sleep < wait_here < parse < main",
    ),
}


@pytest.mark.parametrize("name", UNEARNED)
def test_what_earns_no_all_clear(name):
    stuck, resting = (analyze(gdb_dump(stack)).verdict for stack in UNEARNED[name])
    assert (stuck, resting) == ("inconclusive", "no-deadlock")


def test_a_wait_inside_the_jvm_is_no_lead_but_one_in_its_native_code_is():
    def beneath_java(stack):
        text = gdb_dump("poll < main", f"{stack} < JavaCalls::call")
        for name in ("Parker::park", "JavaCalls::call"):
            text = text.replace(f"{name} () from /opt/app", f"{name} () from /opt/libjvm.so")
        return said(analyze(text))

    assert beneath_java("pthread_cond_wait < Parker::park") == ("inconclusive",)
    assert len(beneath_java(f"{LOCK} < Java_Codec_decode")) == 3


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.lists(st.integers(0, 6), max_size=3), min_size=7, max_size=7))
def test_a_component_is_the_nodes_that_reach_each_other(targets):
    edges = dict(enumerate(targets))
    reach = {node: {node} for node in edges}
    for _ in edges:
        reach = {node: reach[node].union(*(reach[t] for t in edges[node])) for node in edges}
    expected = {frozenset(b for b in reach[a] if a in reach[b]) for a in edges}
    assert set(map(frozenset, strongly_connected(edges))) == expected


def test_a_thread_that_spins_within_one_line_has_not_moved():
    def spinning(line, offset):
        text = gdb_dump(f"take +{offset} < main")
        return text.replace("take () from /opt/app", f"take () at app.c:{line}")

    def note(first, second):
        return analyze(first + second).notes[-1]

    assert note(spinning(7, 1), spinning(7, 5)) == "Between the captures, 0 of 1 thread moved."
    assert note(spinning(7, 1), spinning(9, 5)) == "Between the captures, 1 of 1 thread moved."
