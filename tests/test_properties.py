"""What must not change an answer, tried on every captured sample."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from samples.hang import SAMPLES
from samples.recapture import SAVED
from tests.support import diagnosed, said, sample_snapshot
from triage import catalogue
from triage.model.snapshot import Frame, Reading, Thread

NAMES = sorted({name for name, sample in SAMPLES.items() if sample.dump and sample.rule} | {*SAVED})
# The verdict on these is `no-deadlock`, with a lead or a hazard.
FAULTS = [name for name in NAMES if SAMPLES[name].verdict != "no-deadlock"]
SURENESS = {None: 0, "possible": 0, "likely": 1, "proven": 2}
BYSTANDERS = [
    ("clock_nanosleep < report_progress", Reading("sleep", timed=True, steady=False)),
    ("usleep < Meter::wait_a_tick < Meter::sample < meter", Reading("sleep", timed=True)),
    ("pthread_cond_timedwait < Watchdog::run", Reading("futex", 0x7000, timed=True)),
    ("epoll_wait < Reactor::poll_once < Reactor::run", Reading("io")),
    ("sigwait < watch_signals", Reading("io")),
    ("pthread_cond_wait < Jobs::pop < Crew::work", Reading("futex", 0x8000)),
    ("pthread_cond_wait < blas_thread_server", Reading("futex", 0x9000)),
]
snapshot_of = cache(sample_snapshot)
quick = settings(max_examples=8)


def each_process(snapshot, change):
    return replace(snapshot, processes=tuple(map(change, snapshot.processes)))


def with_threads(snapshot, change):
    return each_process(snapshot, lambda p: replace(p, threads=tuple(change(p.threads))))


def sureness(diagnosis):
    faults = [finding for finding in diagnosis.findings if finding.severity != "hazard"]
    return max((SURENESS[finding.confidence] for finding in faults), default=0)


@pytest.mark.parametrize("name", FAULTS)
@quick
@given(st.lists(st.sampled_from(BYSTANDERS), min_size=1, max_size=5))
def test_bystanders_neither_clear_a_fault_nor_rename_it(name, bystanders):
    def crowded(process):
        added = (
            Thread(
                900_000 + n,
                frames=tuple(Frame(f, 0x1000 * len(f)) for f in f"{stack} < start_thread".split(" < ")),
                reading=reading if process.origin == "live" else None,
            )
            for n, (stack, reading) in enumerate(bystanders)
        )  # fmt: skip
        return replace(process, threads=(*process.threads, *added))

    _, rule, _ = said(diagnosed(snapshot_of(name)))
    verdict, new_rule, _ = said(diagnosed(each_process(snapshot_of(name), crowded)))
    # A wake-up is only known to be lost while no thread at all can run.
    expected = {rule, "unanswered-wait"} if rule == "lost-wakeup" else {rule}
    assert verdict != "no-deadlock"
    assert new_rule in expected


WORDS = [
    "lock",
    "wait",
    "push",
    "pop",
    "run",
    "cb",
    "handler",
    "pool",
    "loop",
    "stop",
    "fatal",
    "x",
]


@pytest.mark.parametrize("name", NAMES)
@quick
@given(st.randoms(use_true_random=False))
def test_renaming_own_functions_changes_no_sure_verdict(name, random):
    @cache
    def new_name(function):
        scope, separator, method = function.rpartition("::")
        # These are the language's names, not the program's.
        if (
            not method.isidentifier()
            or method in ("main", scope.rpartition("::")[2])
            or method[0] == "_"
        ):
            return function
        return f"{scope}{separator}{random.choice(WORDS)}_{method}_{random.choice(WORDS)}"

    def renamed(frame):
        is_own = frame.function and not catalogue.load().meaning(frame).runtime
        return replace(frame, function=new_name(frame.function)) if is_own else frame

    def in_each(threads):
        return (replace(thread, frames=tuple(map(renamed, thread.frames))) for thread in threads)

    before, after = (
        diagnosed(snapshot_of(name)),
        diagnosed(with_threads(snapshot_of(name), in_each)),
    )
    assert before.verdict == after.verdict or not {before.verdict, after.verdict} & {
        "deadlock",
        "crash",
    }


@pytest.mark.parametrize("name", NAMES)
@quick
@given(st.randoms(use_true_random=False))
def test_the_order_of_threads_changes_nothing(name, random):
    def blamed(diagnosis):
        finding = (*diagnosis.findings, *diagnosis.leads)[0]
        stacks = (diagnosis.thread(ref).frames for ref in finding.threads)
        return said(diagnosis), {tuple(frame.function for frame in frames) for frames in stacks}

    shuffled = with_threads(snapshot_of(name), lambda threads: random.sample(threads, len(threads)))
    assert blamed(diagnosed(shuffled)) == blamed(diagnosed(snapshot_of(name)))


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in SAVED])
@quick
@given(st.randoms(use_true_random=False))
def test_leaving_out_threads_makes_nothing_surer(name, random):
    def cut(process):
        kept = random.sample(process.threads, random.randint(1, len(process.threads)))
        return replace(process, threads=tuple(kept), complete=len(kept) == len(process.threads))

    diagnosis = diagnosed(each_process(snapshot_of(name), cut))
    assert diagnosis.verdict != "no-deadlock"
    assert sureness(diagnosis) <= sureness(diagnosed(snapshot_of(name)))


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in SAVED])
@quick
@given(st.randoms(use_true_random=False))
def test_leaving_out_top_frames_makes_nothing_surer(name, random):
    def trimmed(threads):
        for thread in threads:
            count = random.randint(0, min(8, len(thread.frames) - 1))
            yield replace(thread, frames=tuple(thread.frames[count:]), top_missing=count > 0)

    diagnosis = diagnosed(with_threads(snapshot_of(name), trimmed))
    assert diagnosis.verdict != "no-deadlock"
    assert sureness(diagnosis) <= sureness(diagnosed(snapshot_of(name)))
