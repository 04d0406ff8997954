"""What the real sanitizers and faulthandler print."""

import subprocess

from samples.hang import compiled
from tests import runtimes
from tests.support import DATA, said
from triage import analyze
from triage.report import render


def sanitized(tool, *arguments):
    program = compiled(DATA / "sanitized.cpp", ["g++", "-std=c++17", "-g", f"-fsanitize={tool}"])
    # Older sanitizers fail where the kernel spreads mappings widely.
    command = ["setarch", "-R", program, *arguments]
    return analyze(subprocess.run(command, capture_output=True, text=True).stderr)


def test_real_address_sanitizer_output():
    diagnosis = sanitized("address")
    assert "died of heap-use-after-free (AddressSanitizer) in Cache::read" in diagnosis.summary
    names = [thread.name for thread in diagnosis.processes[0].threads]
    assert names == [None, "freed by thread T1 here", "previously allocated by thread T0 here"]


def test_a_lock_order_that_thread_sanitizer_warns_of_is_no_sure_deadlock():
    diagnosis = sanitized("thread", "locks")
    assert diagnosis.verdict == "inconclusive"
    assert [thread.frames[4].function for thread in diagnosis.processes[0].threads] == ["both"] * 2


def test_faulthandlers_c_stack_joins_its_python_frames():
    script = "import ctypes\ndef inner(): ctypes.string_at(0)\ninner()"
    command = [runtimes.python("3.14"), "-X", "faulthandler", "-c", script]
    text = subprocess.run(command, capture_output=True, text=True).stderr
    (thread,) = analyze(text).processes[0].threads
    assert sum(not frame.python for frame in thread.frames) == text.count("Binary file") > 5
    assert said(analyze(text))[:2] == ("crash", "crash")
    assert "inner" in render(analyze(text), "text")
