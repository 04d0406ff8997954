import os
import re
import signal
import subprocess
import threading
import time

import pytest

from samples.hang import command, running
from tests.support import TRIAGE, eventually, first, patched, program, report, triage
from triage.capture.linux import procfs


@pytest.fixture
def witness():
    with running([program("witness.c")], stdin=subprocess.PIPE, bufsize=0) as process:
        yield process
        assert process.poll() is None, "a blocked call was cut short"


def threads(pid):
    statuses = filter(None, (procfs.status(pid, tid) for tid in procfs.thread_ids(pid)))
    return [status | {"SigQ": ""} for status in statuses]  # that counts the whole user's signals


def is_untouched(pid):
    return all(each["TracerPid"] == "0" and each["State"][0] not in "tT" for each in threads(pid))


def signals_counted(witness):
    witness.stdin.write(b"?")
    return int(witness.stdout.readline())


def start_attach(pid, **options):
    """Returns once triage has begun to stop threads, which it does from a second thread."""
    process = subprocess.Popen(
        [*TRIAGE, "attach", "--stop", str(pid)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options,
    )  # fmt: skip
    while len(procfs.thread_ids(process.pid)) < 2:
        assert process.poll() is None, "it never stopped a thread"
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_triage_at_any_moment_leaves_the_target_as_it_was(witness, tmp_path, number):
    for delay in (0, 0.0005, 0.002, 0.005, 0.012, 0.04, 0.15):
        with start_attach(witness.pid, env={**os.environ, "TMPDIR": str(tmp_path)}) as process:
            time.sleep(delay)
            process.send_signal(number)
            assert b"Traceback" not in process.communicate()[1]
        assert eventually(lambda: is_untouched(witness.pid), 5)
        assert signals_counted(witness) == 0
    assert list(tmp_path.iterdir()) == []


def test_every_signal_is_delivered(witness):
    sent, done = 0, threading.Event()

    def send():
        nonlocal sent
        while not done.wait(0.0002):
            witness.send_signal(signal.SIGRTMIN)  # these queue, so none is merged with another
            sent += 1

    sender = threading.Thread(target=send)
    sender.start()
    try:
        verdicts = [report("attach", "--stop", witness.pid)["verdict"] for _ in range(3)]
    finally:
        done.set()
        sender.join()
    assert set(verdicts) <= {"stalled", "inconclusive"}  # nobody reads the witness's full pipe
    assert eventually(lambda: signals_counted(witness) == sent)


def test_a_stopped_process_stays_stopped():
    with running(command("lock-order")) as process:
        process.send_signal(signal.SIGSTOP)
        assert eventually(lambda: all(each["State"][0] == "T" for each in threads(process.pid)))
        assert first(report("attach", "--stop", process.pid)) == ("lock-order", "proven")
        assert eventually(lambda: all(each["State"][0] == "T" for each in threads(process.pid)))
        process.send_signal(signal.SIGCONT)
        assert eventually(lambda: is_untouched(process.pid))


@pytest.mark.parametrize("debugger", ["elfutils", "gdb", "lldb"])
def test_the_only_requests_are_to_stop_read_and_resume(tmp_path, debugger):
    trace = [
        "strace",
        "-f",
        "-o",
        tmp_path / "calls",
        "-e",
        "trace=ptrace,process_vm_writev,openat",
    ]
    with running(command("lock-order")) as process:
        assert (
            "No thread was paused for more"
            in triage("attach", process.pid, "--stop", "--debugger", debugger, prefix=trace).stdout
        )
    calls = (tmp_path / "calls").read_text()
    on_target = set(re.findall(rf"ptrace\((\w+), {process.pid}\b", calls))
    assert on_target == {"PTRACE_SEIZE", "PTRACE_INTERRUPT", "PTRACE_GETREGSET", "PTRACE_DETACH"}
    assert "process_vm_writev(" not in calls
    assert not re.search(r'/mem", O_(RDWR|WRONLY)', calls)


def test_by_default_it_wakes_no_thread():
    with running(command("lock-order")) as process:
        before = threads(process.pid)
        found = report("attach", process.pid)
        assert threads(process.pid) == before
    assert first(found) == ("lock-order", "proven")
    assert found["processes"][0]["pause_ms"] is None


NO_SAMPLING = patched("from triage.capture.linux import pause\npause.stack_samples = lambda *_: {}")


@pytest.mark.parametrize("base", [TRIAGE, NO_SAMPLING], ids=["sampling", "no sampling"])
@pytest.mark.parametrize("mode", ["read", "write", "receive", "epoll"])
def test_a_long_call_is_not_cut_short(mode, base):
    with running([program("checked_calls.c"), mode]) as process:
        for _ in range(3):
            triage("attach", process.pid, base=base)
        process.kill()
        assert process.stdout.read() == b""


def test_without_sampling_a_stop_gives_the_frames_of_a_running_thread():
    with running([program("checked_calls.c"), "read", "600000"]) as process:
        found = report("attach", process.pid, "--stop", base=NO_SAMPLING)
    assert "compute" in [f["function"] for f in found["processes"][0]["threads"][0]["frames"]]


def test_by_default_nothing_is_traced_and_lost_frames_are_named(tmp_path):
    trace = ["strace", "-f", "-o", tmp_path / "calls", "-e", "trace=ptrace"]
    with running([program("checked_calls.c"), "read", "600000"]) as process:
        found = report("attach", process.pid, base=NO_SAMPLING, prefix=trace)
    assert f", {process.pid}" not in (tmp_path / "calls").read_text()
    assert (
        found["verdict"] == "inconclusive" and "--stop may also give them" in found["warnings"][0]
    )
