import gzip
import subprocess
import sys

import pytest

from tests.support import dump, first, gdb_dump, report
from triage import TriageError, analyze
from triage.report import render


def stacks(text):
    threads = [thread for process in analyze(text).processes for thread in process.threads]
    return [[frame.function for frame in thread.frames] for thread in threads]


@pytest.mark.parametrize("tool", ["gdb", "gdb-full", "gdb-wrapped", "gdb-mi", "lldb", "eu-stack"])
def test_tools_agree_on_one_process(tool):
    diagnosis = analyze(dump(f"lock-order.{tool}"))
    finding = diagnosis.findings[0]
    blamed = {frame.function for ref in finding.threads for frame in diagnosis.thread(ref).frames}
    assert (finding.rule, len(diagnosis.processes[0].threads)) == ("lock-order", 6)
    assert {"insert", "compact"} <= blamed
    assert "query" not in blamed
    assert diagnosis.unreadable_count == 0


@pytest.mark.parametrize("tool", ["gdb-full", "gdb-wrapped"])
def test_gdb_options_change_no_frame(tool):
    plain, other = (analyze(dump(f"lock-order.{name}")).processes[0] for name in ("gdb", tool))
    for a, b in zip(plain.threads, other.threads, strict=True):
        assert [(f.function, f.file, f.line) for f in a.frames] == [
            (f.function, f.file, f.line) for f in b.frames
        ]


def test_info_threads_alone():
    diagnosis = analyze(dump("lock-order.gdb-threads"))
    assert [len(thread.frames) for thread in diagnosis.processes[0].threads] == [1] * 6
    assert diagnosis.verdict == "inconclusive"


SMALL = {
    "pstack": "Thread 1 (process 7):\n#0  0x0000000000401000 in inner () from /lib/a.so\n#1  0x0000000000402000 in outer ()",
    "coredumpctl": "  PID: 7 (app)\n  Message: Process 7 (app) of user 0 dumped core.\n\n"
    "     Stack trace of thread 7:\n     #0  0x0000000000401000 inner (liba.so + 0x10)\n     #1  0x0000000000402000 outer (app)",
    "crash report": "Thread 0:: Dispatch queue: com.apple.main-thread\n"
    "0   liba.dylib    \t0x0000000100001000 inner() + 8\n1   My App   \t0x0000000100002000 outer + 20 (a.c:3)",
    "sample": "Call graph:\n    88 Thread_41   DispatchQueue_1: com.apple.main-thread  (serial)\n"
    "    + 88 outer  (in app) + 4  [0x1002]\n    +   80 inner(int)  (in liba.dylib) + 8  [0x1001]  a.c:3\n"
    "    +   8 rare  (in app) + 8  [0x1003]\nTotal number in stack:\n        5       other  (in app) + 1  [0x1]",
    "py-bt": '(gdb) py-bt\nTraceback (most recent call first):\n  <built-in method x>\n  File "a.py", line 1, in inner\n    x()\n  File "a.py", line 2, in outer',
    "pytest-timeout": '~~~~ Stack of worker (1402) ~~~~\n  File "a.py", line 2, in outer\n    inner()\n  File "a.py", line 1, in inner',
    "MI console": '~"#0  0x0000000000401000 in inner "\n~"()\\n"\n~"#1  0x0000000000402000 in outer ()\\n"\n^done',
    "no numbers": "0x0000000000401000 in inner () from /lib/a.so\n0x0000000000402000 in outer ()",
}


@pytest.mark.parametrize("name", SMALL)
def test_small_formats(name):
    assert stacks(SMALL[name]) == [["inner", "outer"]]


@pytest.mark.parametrize(
    ("call", "verdict"),
    [("faulthandler.dump_traceback()", "inconclusive"), ("ctypes.string_at(0)", "crash")],
)
def test_real_faulthandler_output(call, verdict):
    script = (
        f"import ctypes, faulthandler\nfaulthandler.enable()\ndef inner():\n    {call}\ninner()"
    )
    text = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert stacks(text)[0][-2:] == ["inner", "<module>"]
    assert analyze(text).verdict == verdict


@pytest.mark.parametrize(
    "record",
    ['^done,stack=[frame={level="0"', '^done,stack=[{a},{b="1"}]', "^done,stack=[{[]},a=]"],
)
def test_a_damaged_mi_record_is_one_unreadable_line(record):
    assert analyze(f"{record}\n{SMALL['pstack']}").unreadable == (record,)


def test_a_thread_with_no_frames():
    text = (
        gdb_dump("pause < main", "__lll_lock_wait < resume") + "(gdb) p m\n$1 = {__owner = 103}\n"
    )
    assert analyze("Thread 3 (LWP 103):\n" + text).verdict == "inconclusive"
    crashed = "Thread 3 received signal SIGSEGV\nThread 3 (LWP 103):\n" + text
    assert render(analyze(crashed), "html").count("died of SIGSEGV")


def test_an_ordinary_exception_is_not_a_stack():
    with pytest.raises(TriageError, match="no backtrace"):
        analyze(
            'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 1\n'
        )


def test_pystack_labels_prove_the_gil():
    diagnosis = analyze(dump("gil-held-wait.pystack"))
    assert diagnosis.findings[0].rule == "gil-held-wait"
    assert any(
        line.startswith("Read:") and "holds the GIL" in line
        for line in diagnosis.findings[0].evidence
    )


def test_python_and_native_dumps_join_by_thread_id():
    (process,) = analyze(dump("gil-held-wait.py-spy") + dump("gil-held-wait.gdb")).processes
    names = [frame.function for frame in process.threads[0].frames]
    assert names.index("stop_worker") < names.index("thread_local") < names.index("Py_RunMain")


def test_a_second_dump_tells_stuck_threads_from_moving_ones():
    def at(line):
        return (
            gdb_dump(
                "pause < main" if line is None else "pthread_join < main",
                f"__lll_lock_wait (futex=0x1000) < pthread_mutex_lock < pay +{line}",
                "__lll_lock_wait (futex=0x2000) < pthread_mutex_lock < refund",
            )
            + "[Inferior 1 (process 101) detached]\n"
        )

    same, moved = analyze(at(1) + at(1)), analyze(at(1) + at(9))
    assert (same.verdict, same.processes[0].threads[1].samples) == ("deadlock", 2)
    assert moved.verdict != "deadlock"
    assert "Between the captures, 1 of 3 threads moved." in moved.notes


def test_a_stack_printed_twice_is_one_thread():
    stack = "#0  0x00000010 in a ()\n#1  0x00000020 in b ()\n"
    assert stacks(
        f"{stack}(More stack frames follow...)\n(gdb) bt\n{stack}#2  0x00000030 in c ()"
    ) == [["a", "b", "c"]]
    assert stacks(stack + "\n" + stack) == [["a", "b"], ["a", "b"]]


@pytest.mark.parametrize(
    "encode",
    [
        gzip.compress,
        lambda data: data.decode().encode("utf-16"),
        lambda data: data.replace(b"insert", b"ins\xffert"),
    ],
)
def test_files_as_they_are_saved(tmp_path, encode):
    (path := tmp_path / "dump").write_bytes(encode(dump("lock-order.gdb").encode()))
    found = report(path)
    assert first(found) == ("lock-order", "likely")
    assert " insert" in found["summary"]
