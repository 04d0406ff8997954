"""The line that took a lock, from real programs built with -O2 -g."""

import os
import subprocess
import sys

import pytest

from samples.hang import PROGRAMS, command, compiled, running
from tests.cores import core_of
from tests.support import DATA, first, report, triage
from triage import analyze
from triage.capture.linux import procfs

SOURCE = PROGRAMS / "lock_sites.cpp"
TAKING = "std::unique_lock lock(from.m);"
LINE = 1 + [line.strip() for line in SOURCE.read_text().splitlines()].index(TAKING)


def built(*flags):
    return compiled(SOURCE, ["g++", "-std=c++17", "-O2", "-pthread", *flags])


def assert_names_the_line(text):
    assert text.startswith("DEADLOCK (proven)  lock-order")
    assert text.count(f"transfer  lock_sites.cpp:{LINE}") == text.count(TAKING) == 2
    assert "takes Account::m (A)" in text and "takes Account::m (B)" in text
    assert "in transfer, call audit after releasing Account::m" in text and "0x" not in text


@pytest.mark.parametrize("debugger", ["elfutils", "gdb", "lldb"])
def test_live(debugger):
    with running([built("-g"), "accounts"]) as process:
        assert_names_the_line(triage("attach", process.pid, "--debugger", debugger).stdout)


def test_core(tmp_path):
    with running([built("-g"), "accounts"]) as process:
        core = core_of(process, tmp_path)
    assert_names_the_line(triage("core", core).stdout)


def test_a_guard_variable_needs_no_source():
    with running([built("-g", f"-fdebug-prefix-map={PROGRAMS}=/nowhere"), "accounts"]) as process:
        text = triage("attach", process.pid).stdout
    assert text.count(f"transfer  lock_sites.cpp:{LINE}") == 2 and TAKING not in text


def test_without_debug_info_or_a_debugger_the_function_is_inferred(tmp_path):
    with running([built(), "accounts"]) as process:
        text = triage("attach", process.pid, env={**os.environ, "PATH": str(tmp_path)}).stdout
    assert "Inferred: transfer took it" in text


def test_a_wait_on_a_condition_does_not_hide_a_guard_further_out():
    binary = compiled(DATA / "guard_over_condition.cpp", ["g++", "-std=c++17", "-g", "-pthread"])
    with running([binary]) as process:
        text = triage("attach", process.pid).stdout
    assert "takes table" in text and "reload  guard_over_condition.cpp:20" in text


def test_locals_in_a_dump_name_the_holder():
    def verdict(backtrace, *arguments):
        with running([built("-g", "-O0"), "accounts", *arguments]) as process:
            gdb = ["gdb", "-nx", "-batch", "-p", str(process.pid), "-ex", backtrace]
            return analyze(subprocess.run(gdb, capture_output=True, text=True).stdout)

    full = verdict("thread apply all bt full")
    assert (full.verdict, full.findings[0].rule) == ("deadlock", "lock-order")
    assert "among the locals of transfer" in full.findings[0].evidence[0]
    assert verdict("thread apply all bt").verdict == "inconclusive"
    assert verdict("thread apply all bt full", "healthy").verdict == "no-deadlock"


def test_a_holder_outside_the_tree_is_read_but_not_stopped():
    with running(command("shared-mutexes")) as process:
        (child,) = procfs.children(process.pid)
        found = report("attach", child, "--stop")
        alone = report("attach", child, "--no-children")
    assert first(found) == ("lock-order", "proven")
    assert [(p["pid"], p["pause_ms"] is None) for p in found["processes"]] == [
        (child, False),
        (process.pid, True),
    ]
    assert alone["verdict"] == "stalled" and f"process {process.pid} has it" in alone["summary"]


def test_frames_above_a_call_that_is_never_stopped_are_exact():
    with running(command("socket-deadlock", "debug")) as process:
        frames = report("attach", process.pid)["processes"][0]["threads"][0]["frames"]
    exact = [frame["function"] for frame in frames if not frame["guessed"]]
    assert {"read_greeting", "shake_hands", "main"} <= set(exact)


@pytest.mark.parametrize("compiler", ["g++", "clang++", "g++ -gdwarf-4"])
def test_lines_and_inlined_calls_need_no_debugger(compiler, tmp_path):
    def places(**options):
        frames = report("attach", process.pid, **options)["processes"][0]["threads"][0]["frames"]
        return [(f["function"], f["line"]) for f in frames if (f["file"] or "") == str(SOURCE)]

    binary = compiled(SOURCE, [*compiler.split(), "-std=c++17", "-O2", "-g", "-pthread"])
    with running([binary, "accounts"]) as process:
        alone = places(env={**os.environ, "PATH": str(tmp_path)})
        assert alone == places() and ("transfer", LINE + 3) in alone


RECORDS = """
import fcntl, os, sys, time
def take(record):
    fcntl.lockf(file, fcntl.LOCK_EX, 1, record)
file = open(sys.argv[1], "w")
take(0)
if not os.fork():
    take(1)
    time.sleep(600)
time.sleep(0.2)
if not os.fork():
    print("ready", flush=True)
    take(int(sys.argv[2]))
os.wait()
"""


@pytest.mark.parametrize("record", [0, 1])
def test_a_file_locks_holder_is_found_by_its_bytes_and_redact_hides_the_file(record, tmp_path):
    with running([sys.executable, "-c", RECORDS, tmp_path / "acme.db", str(record)]) as process:
        holder = (process.pid, procfs.children(process.pid)[0])[record]
        found = report("attach", process.pid)
        redacted = triage("attach", process.pid, "--redact", "--format", "json").stdout
    assert found["processes"][2]["threads"][0]["reading"]["peers"] == [holder]
    assert "acme.db" in str(found) and "acme" not in redacted
