"""`triage attach` and `triage core` on programs that really hang."""

import errno
import os
import re
import resource
import signal
import struct
import subprocess
import sys

import pytest

from samples.hang import OF_OBJECTS, SAMPLES, command, compiled, running
from tests.cores import core_in_calls, parsed
from tests.support import DATA, TRIAGE, blamed_frames, first, program, refusal, report, triage

LIVE = [
    name
    for name, sample in SAMPLES.items()
    if not (sample.crashes or sample.free_threaded or sample.file in (*OF_OBJECTS, "training.py"))
]
DEBUGGERS = ["elfutils", "gdb", "lldb"]
# Debian's is stripped. TEST_PYTHONS adds others, separated by colons; a `t` build is free-threaded.
PYTHONS = ["/usr/bin/python3", *filter(None, os.environ.get("TEST_PYTHONS", "").split(":"))]


def attached(name, *flags, flavour=None, healthy=False, python=sys.executable):
    with running(command(name, flavour or SAMPLES[name].flavour, healthy, python)) as process:
        return report("attach", process.pid, *flags)


def functions(found):
    return {frame["function"] for frame in blamed_frames(found)}


@pytest.mark.parametrize("name", [name for name in LIVE if SAMPLES[name].rule])
def test_sample_is_named(name):
    sample, found = SAMPLES[name], attached(name)
    assert first(found) == (sample.rule, sample.live)
    implied = "stalled" if sample.live == "possible" else "deadlock"
    assert found["verdict"] == (sample.verdict or implied)
    assert set(sample.blamed.split()) <= functions(found)


@pytest.mark.parametrize("name", LIVE)
def test_near_miss_is_healthy(name):
    assert attached(name, healthy=True)["verdict"] == SAMPLES[name].near_miss


@pytest.mark.parametrize("debugger", DEBUGGERS)
@pytest.mark.parametrize("name", ["static-init-cycle", "signal-reentry", "lock-order-musl"])
def test_each_debugger_names_the_frames(debugger, name):
    found = attached(name, "--debugger", debugger, flavour="debug")
    assert (first(found)[0], found["warnings"]) == (SAMPLES[name].rule, [])
    assert set(SAMPLES[name].blamed.split()) <= functions(found)
    assert any(frame["guessed"] for frame in blamed_frames(found)) == ("musl" in name)


@pytest.mark.parametrize(
    "name", ["static-init-recursion", "static-init-cycle", "once-recursion", "loader-lock"]
)
def test_stripped_programs(name):
    assert first(attached(name, flavour="stripped")) == (SAMPLES[name].rule, SAMPLES[name].live)


@pytest.mark.parametrize("python", PYTHONS)
def test_python_frames_lie_among_native_ones(python):
    free_threaded = python.endswith("t")
    name, inner, outer = (
        ("stop-the-world", "lock_state", "<lambda>")
        if free_threaded
        else ("gil-held-wait", "stop_worker", "thread_local")
    )
    found = attached(name, python=python)
    names = [frame["function"] for frame in blamed_frames(found)]
    assert first(found) == (name, SAMPLES[name].live)
    assert names.index(inner) < names.index(outer)
    assert any("extension." in (frame["source"] or "") for frame in blamed_frames(found))
    assert first(attached("python-rlock", python=python)) == ("python-lock", "proven")
    assert first(attached("python-lock", python=python)) == ("python-lock", "proven")
    if not free_threaded:  # where that sample does not hang
        assert first(attached("finalization", python=python))[0] == "finalization"


def test_a_cycle_through_a_timed_lock_is_only_possible():
    found = attached("lock-order", healthy=True)
    assert (found["verdict"], *first(found)) == ("stalled", "lock-order", "possible")


def test_a_sleeping_owner_is_named_with_its_lock():
    assert "which sleeps in roll_stats" in attached("dead-owner", healthy=True)["summary"]


def test_a_silent_peer_is_named_with_how_long_it_has_been_silent():
    with running(command("silent-peer"), settle=3.2) as process:
        summary = report("attach", process.pid)["summary"]
    assert re.search(
        r"127\.0\.0\.1:\d+ \(TCP\) .*; process \d+ has been silent for [3-9] s", summary
    )


@pytest.mark.parametrize(("reader", "verdict"), [("own", "inconclusive"), ("child", "no-deadlock")])
def test_work_explains_a_full_pipe_only_in_another_process(reader, verdict):
    with running([program("full_pipe.c"), reader]) as process:
        assert report("attach", process.pid)["verdict"] == verdict


def test_a_longer_look_sees_a_slow_queue_move():
    script = (
        "import queue, threading, time\nitems = queue.Queue(1)\n"
        "def consume():\n    while True: time.sleep(1.5); items.get()\n"
        "threading.Thread(target=consume).start()\nprint('ready', flush=True)\n"
        "while True: items.put(1)"
    )
    with running([sys.executable, "-c", script], settle=0) as process:
        found = report("attach", process.pid)
    assert (found["verdict"], found["leads"]) == ("no-deadlock", [])


def test_a_stopped_process_gets_no_all_clear():
    with running(command("busy-loop", healthy=True)) as process:
        process.send_signal(signal.SIGSTOP)
        found = report("attach", process.pid)
    assert found["verdict"] == "inconclusive"
    assert "kill -CONT" in " ".join(found["notes"])


def test_two_saved_captures_are_compared(tmp_path):
    with running(command("leaked-lock", "release")) as process:
        for name in ("a.json", "b.json"):
            triage("attach", process.pid, "-o", tmp_path / name)
    found = report(tmp_path / "a.json", tmp_path / "b.json")
    assert (len(found["processes"]), first(found)[0]) == (1, "leaked-lock")
    assert any(note.startswith("Between the captures") for note in found["notes"])


def test_calls_that_rust_inlined_are_shown():
    source = DATA / "inlined.rs"
    with running([compiled(source, ["rustc", "-O", "-g"])]) as process:
        frames = blamed_frames(report("attach", process.pid))
    assert ("inlined::total", 6) in [(frame["function"], frame["line"]) for frame in frames]


def own_functions(found):
    threads = found["processes"][0]["threads"]
    return sorted(
        [
            frame["function"].partition("<")[0]
            for index, frame in enumerate(threads[group["threads"][0]["thread"]]["frames"])
            if index not in group["runtime_frames"]
        ]
        for group in found["groups"]
    )


def test_the_standard_librarys_templates_for_local_types_are_not_the_programs():
    binary = compiled(DATA / "local_types.cpp", ["g++", "-std=c++17", "-g", "-pthread"])
    with running([binary]) as process:
        live = report("attach", process.pid, "--debugger", "elfutils")
        eu_stack = ["eu-stack", "--source", "-p", str(process.pid)]
        pasted = report(input=subprocess.run(eu_stack, capture_output=True, text=True).stdout)
    assert live["verdict"] == pasted["verdict"] == "no-deadlock"
    listener, main, server, ticker = own_functions(live)
    assert listener == ["(anonymous namespace)::Listener::operator()"]
    assert (main, server, ticker[1:]) == (["main"], ["serve"], ["repeat", "tick"])


@pytest.mark.parametrize("is_owed", [True, False])
def test_any_of_the_like_workers_may_owe_a_result(is_owed):
    binary = compiled(DATA / "busy_pool.cpp", ["g++", "-std=c++17", "-O2", "-s", "-pthread"])
    with running([binary, *["owed"] * is_owed]) as process:
        findings = report("attach", process.pid)["findings"]
    assert ("dead-worker" in [finding["rule"] for finding in findings]) != is_owed


def test_busy_threads_raise_no_alarm():
    sharing = "import threading\nfor _ in range(3): threading.Thread(target=lambda: all(True for _ in iter(int, 1))).start()\nprint('ready', flush=True)"
    for arguments in (command("contention"), [sys.executable, "-c", sharing]):
        with running(arguments) as process:
            assert [triage("attach", process.pid).returncode for _ in range(4)] == [0] * 4


def test_data_behind_another_kind_of_lock_is_not_taken_for_an_owner():
    with running([program("lookalike.c")]) as process:
        assert report("attach", process.pid)["verdict"] != "deadlock"
        with running([*TRIAGE, "run", "--", program("lookalike.c")], settle=3) as wrapper:
            assert wrapper.poll() is None


def test_children_and_match(tmp_path):
    with running([*command("fork-orphan"), str(tmp_path)]) as process:
        assert len(report("attach", process.pid, "--no-children")["processes"]) == 1
        found = report("attach", "--match", f"fork_orphan {tmp_path}$")
    assert (first(found)[0], len(found["processes"])) == ("fork-orphan", 2)
    assert found["findings"][0]["queued"] == [{"process": 0, "thread": 0}]


@pytest.mark.parametrize(
    ("name", "debugger"), [("lock-order", each) for each in DEBUGGERS] + [("gil-held-wait", "auto")]
)
def test_gcore_cores(tmp_path, name, debugger):
    with running(command(name, "release")) as process:
        core = core_in_calls(process, tmp_path)
    found = report("core", core, "--debugger", debugger)
    assert (first(found), found["warnings"]) == ((name, "proven"), [])
    assert set(SAMPLES[name].blamed.split()) <= functions(found)
    assert any(frame["python"] for frame in blamed_frames(found)) == (name == "gil-held-wait")
    os.truncate(core, core.stat().st_size // 2)
    assert "truncated" in refusal("core", core)
    core.unlink()


@pytest.mark.parametrize(("name", "still_waits"), [("gil-held-wait", True), ("lock-order", False)])
def test_a_wait_that_has_just_timed_out_goes_on_only_for_the_gil(tmp_path, name, still_waits):
    with running(command(name, "release")) as process:
        path = core_in_calls(process, tmp_path)
    data = path.read_bytes()
    for _, _, registers in parsed(path).threads[1:]:
        # rax, the call's result, is the eleventh word.
        timed_out = registers[:80] + struct.pack("<q", -errno.ETIMEDOUT) + registers[88:]
        data = data.replace(registers, timed_out)
    path.write_bytes(data)
    findings = report("core", path)["findings"]
    assert any(finding["confidence"] == "proven" for finding in findings) == still_waits
    path.unlink()


@pytest.mark.parametrize(
    ("name", "healthy", "verdict"),
    [
        ("lock-order", False, "deadlock"),
        ("dead-owner", True, "inconclusive"),
        ("crash", False, "crash"),
    ],
)
def test_kernel_cores(tmp_path, name, healthy, verdict):
    def allow_cores():
        resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)

    original, *arguments = command(name, "release", healthy)
    copy = tmp_path / "program"
    subprocess.run(["cp", original, copy], check=True)
    with running([copy, *arguments], cwd=tmp_path, preexec_fn=allow_cores) as process:
        process.send_signal(signal.SIGABRT)
        process.wait()
    cores = list(tmp_path.glob("core*"))
    assert cores, "this test needs `sysctl kernel.core_pattern=core`"
    copy.unlink()
    assert "--exe" in " ".join(report("core", cores[0])["warnings"])
    assert report("core", cores[0], "--exe", original)["verdict"] == verdict
