"""What crash reporters, profilers and people print."""

import json
import re

import pytest

from samples.hang import DUMPS
from tests.dumps.test_formats import stacks
from tests.support import dump, gdb_dump, said
from triage import TriageError, analyze
from triage.report import render

IPS_BODY = {
    "uptime": 5,
    "pid": 41,
    "exception": {"type": "EXC_BAD_ACCESS", "signal": "SIGSEGV"},
    "threads": [
        {
            "id": 9,
            "triggered": True,
            "frames": [
                {"imageOffset": 16, "symbol": "inner(int)", "imageIndex": 0},
                {"imageOffset": 32, "symbol": "outer", "imageIndex": 7, "sourceLine": 3},
            ],
        }
    ],
    "usedImages": [{"base": 4096, "name": "liba.dylib"}],
}
IPS = '{"app_name":"app","bug_type":"309"}\n' + json.dumps(IPS_BODY, indent=2)
PASTES = {
    "tombstone": "pid: 7, tid: 8, name: io  >>> com.app <<<\nsignal 11 (SIGSEGV), code 1\nbacktrace:\n"
    "      #00 pc 000000000004c25c  /system/lib64/liba.so (inner(int)+28) (BuildId: 58ab)\n"
    "      #01 pc 0000000000051068  /data/app/base.apk!libb.so (offset 0x1000) (outer+4)",
    "ANR": '"main" prio=5 tid=1 Native\n  | sysTid=7 nice=0\n  native: #00 pc 0004c25c  /lib/liba.so (inner+28)\n'
    "  native: #01 pc 00051068  /lib/liba.so (outer()+4)",
    "Crashlytics": "main (native):tid=1 systid=7\n#00 pc 0x4c25c liba.so (inner + 28)\n#01 pc 0x51068 liba.so (outer() + 4)",
    "glog": "*** Aborted at 1 (unix time) ***\nPC: @     0x55d500001000 inner()\n"
    "*** SIGSEGV (@0x0) received by PID 7 (TID 0x7f00) from PID 0; stack trace: ***\n"
    "    @     0x55d500001000 inner()\n    @     0x55d500002000 outer",
    "abseil": "*** SIGSEGV received at time=1 on cpu 0 ***\nPC: @     0x55d500001000  (unknown)  inner()\n"
    "    @     0x55d500002000         64  outer()\n    @ ... and at least 3 more frames",
    "folly": "    @ 00000000004a1000 inner(int)\n                       /src/a.cpp:4\n    @ 00000000004a2000 outer()",
    "sanitizer alone": "    #0 0x4a1000 in inner(int) /src/a.cc:4:5\n    #1 0x4a2000 in outer (/lib/liba.so+0x2000) (BuildId: 58ab)",
    "sanitizer on macOS": "    #0 0x100002c30 in inner(char const*)+0x40 (My App:arm64+0x100002c30)\n    #1 outer <null>:14 (liba.dylib:arm64e+0x2a1b0)",
    "ndk-stack": "#00 0x0000000000051994 /lib/liba.so (inner+164) (BuildId: 4e07)\n#01 0x0000000000001994 /lib/liba.so (outer(int)+20)",
    "ndk-stack with symbols": "#00 0x0000000000051994 /lib/liba.so (inner+164) (BuildId: 4e07)\n"
    f"{'':40}inner\n{'':40}/src/a.cpp:4:5\n#01 0x0000000000001994 /lib/liba.so (outer(int)+20)\n{'':40}outer(int)",
    "Android's odd places": "#00 pc 0x1a230 [anon:code in memory] (inner+12)\n#01 pc 0x1b230 liba.so (outer(float) [a.cpp:88])",
    "Crashlytics on iOS": "0  My App   0x7558 inner + 8\n1  My App   0x1a2b0 outer + 88 (a.m:88)",
    "glog with places": "    @ 0x55d500001000 inner(int const&) (src/a.cc:3)\n    @ 0x55d500002000 outer()\n3 @ 0x43a1b6 0x44b2c3",
    "py-spy with brackets": "Thread 7 (idle)\n    inner (C:\\Program Files (x86)\\a.py:9)\n    outer (b (1).py:2)",
    "addr2line": "0x4a1000: inner(int) at a.h:4\n (inlined by) outer() at a.cc:9",
    "pt-pmp": "      1 inner(liba.so.1),outer(a.cc:9)",
    "spindump": "Heaviest stack for the main thread of the target process:\n  10  outer + 4 (app + 9) [0x1002]\n\n"
    "  Thread 0x2c33    10 samples (1-10)    priority 46\n  10  outer + 4 (app + 9) [0x1002]\n"
    "    9   inner(int) + 8 (a.c:3 in liba.dylib + 12) [0x1001] 1-9\n     *9   in_kernel + 0 (kernel + 7) [0xffffff80]\n"
    "    1   rare + 8 (app + 20) [0x1003]",
    "sample, flattened": "88 outer  (in app) + 4  [0x1002]\n88 inner  (in app) + 8  [0x1001]",
    "gdb with no `in`": "#0  0x0000000000401000 inner (n=1) at a.c:4\n#1  0x0000000000402000 outer () from /lib/a.so",
    "gdb with no arguments": "#0  inner at a.c:4\n#1  outer from liba.so.0",
    "gdb with no addresses": "0  in inner () at /lib/liba.so.6\n1  in outer (n=1)\n    at src/a.c",
    "gdb upside down": "#1  0x0000000000402000 in outer ()\n#0  0x0000000000401000 in inner ()",
    "gdb, double-spaced": "0x0000000000401000 in inner ()\n\n0x0000000000402000 in outer ()",
    "gdb's echo": "#0  0x00401000 in inner ()\n#1  0x00402000 in outer ()\n(gdb) up\n#1  0x00402000 in outer ()\n(gdb) f 0\n#0  0x00401000 in inner ()",
    "gdb's echo in a script": "#0  0x00401000 in inner ()\n#1  0x00402000 in outer ()\n#1  0x00402000 in outer ()",
    "gdb, and a list in prose": "#0  0x00401000 in inner ()\n#1  0x00402000 in outer ()\n\n#1 it hangs (I think)\n#2 restart",
    "old py-bt": "(gdb) py-bt\n#1 Waiting for the GIL\n#4 Frame 0x7f21, for file a.py, line 1, in inner (self=<A>)\n    x()\n"
    "#9 Frame 0x7f22, for file a.py, line 2, in outer ()",
    "py-spy with no lines": 'Thread: "MainThread"\n    inner (a.py)\n    outer (b/c.py)\nSee also (d.py)',
    "py-spy on Windows": "Thread 7 (idle)\n    inner (app\\a.cp313-win_amd64.pyd)\n    outer (app\\b.py:2)",
    "faulthandler with no id": 'Current thread (most recent call first):\n  File "a.py", line 1 in inner\n  File "a.py", line 2 in outer',
}
LOG = "".join(f"12:00:{n % 60:02} INFO job #{n} read 4 at 0x7f00{n:08x} done\n" for n in range(40))
QUIET_LOG = "".join(f"12:00:{n % 60:02} INFO served request {n} in 3 ms\n" for n in range(5000))


@pytest.mark.parametrize("name", PASTES)
def test_frames_are_neither_lost_nor_invented(name):
    assert stacks(PASTES[name]) == [["inner", "outer"]]
    assert stacks(f"{LOG}It hangs here:\n```\n{PASTES[name]}\n```\nAny ideas?\n") == [
        ["inner", "outer"]
    ]


@pytest.mark.parametrize("name", ["tombstone", "ANR", "glog", "abseil", "sanitizer alone"])
def test_behind_a_logs_prefix(name):
    text = re.sub(r"(?m)^", "03-02 16:42:46.493 23421 23421 F DEBUG   : ", PASTES[name])
    assert analyze(text).processes == analyze(PASTES[name]).processes


@pytest.mark.parametrize("name", ["tombstone", "glog", "abseil"])
def test_a_reporters_signal_is_a_crash(name):
    assert said(analyze(PASTES[name])) == ("crash", "crash", "proven")


def test_androids_modules_and_java_callers():
    text = PASTES["ANR"] + "\n  at com.app.Main.run(Main.java:12)"
    (thread,) = analyze(text).processes[0].threads
    assert (thread.tid, thread.name) == (7, "main")
    assert [(f.function, f.module or f.file) for f in thread.frames] == [
        ("inner", "/lib/liba.so"),
        ("outer", "/lib/liba.so"),
        ("com.app.Main.run", "Main.java"),
    ]


def test_ips():
    assert stacks(IPS) == stacks(f"```json\n{IPS}\n```") == [["inner", "outer"]]
    assert analyze(IPS).processes[0].threads[0].frames[0].address == 4112
    assert analyze(IPS).verdict == "crash"
    with pytest.raises(TriageError, match="cut short"):
        analyze(IPS[:-40])


def test_a_summary_counts_its_threads():
    text = "3 __lll_lock_wait,pthread_mutex_lock,query(a.c:2),start_thread,clone\n1 poll,main"
    assert [len(frames) for frames in stacks(text)] == [5, 5, 5, 2]
    with pytest.raises(TriageError, match="no backtrace"):
        analyze("12 apples,pears,plums")
    with pytest.raises(TriageError, match="limit"):
        analyze("999999999 poll,main")


@pytest.mark.parametrize("name", ["glog", "gdb, double-spaced", "sample, flattened", "folly"])
def test_a_second_stack_with_no_numbers(name):
    first = PASTES[name].replace("\n\n", "\n")
    second = first.replace("inner", "other").replace("1000", "3000")
    assert stacks(f"{first}\n\n{second}") == [["inner", "outer"], ["other", "outer"]]


def test_every_line_of_a_summary_is_read():
    text = "2 pthread_cond_wait,serve\n1 read,Map<int, long>::get,(thread:12),run\n1 select\n3 more to come"
    assert stacks(text) == [["pthread_cond_wait", "serve"]] * 2 + [
        ["read", "Map<int, long>::get", "run"],
        ["select"],
    ]


def test_headers_that_share_a_stack():
    threads = analyze(f"TID 7(a):\nTID 8(b):\n{PASTES['folly']}").processes[0].threads
    assert [(thread.tid, len(thread.frames)) for thread in threads] == [(7, 2), (8, 2)]


def test_python_stacks_with_prose_between_them():
    frames = PASTES["faulthandler with no id"].partition("\n")[2]
    assert stacks(f"```\n{frames}\n```\nand\n```\n{frames}\n```") == [["inner", "outer"]] * 2


def test_like_lines_of_a_crash_report_are_no_wrap():
    block = "Thread {}:\n0   liba.dylib   0x100001000 inner + 800000\n1   My App   0x100002000 outer + 8\n\n"
    assert stacks("".join(map(block.format, range(3)))) == [["inner", "outer"]] * 3


def test_two_sampled_processes():
    text = "".join(f"Process: app [{pid}]\n...\n + {PASTES['sample, flattened']}\n" for pid in "78")
    assert [process.pid for process in analyze(text).processes] == [7, 8]


def test_ranks_that_a_person_summed_up():
    text = "ranks 0-1,3: barrier (torch/distributed/distributed_c10d.py:9)\nrank 2:   load  (a.py:1)\n            train (a.py:2)"
    processes = analyze(text).processes
    assert [(p.rank, len(p.threads[0].frames)) for p in processes] == [
        (0, 1), (1, 1), (2, 2), (3, 1)
    ]  # fmt: skip


def test_a_thread_with_no_python_frame_is_kept():
    text = f"Thread 0x00001dd0 (most recent call first):\n  <no Python frame>\n{PASTES['faulthandler with no id']}"
    assert stacks(text) == [[], ["inner", "outer"]]
    assert "inner" in analyze(text).summary


WAIT = ["threading.py:wait", "queue.py:get", "a.py:fetch"]


@pytest.mark.parametrize(
    ("pasted", "is_turned"),
    [
        (WAIT[::-1], True),
        (["threading.py:_bootstrap", "a.py:fetch"], True),
        (WAIT, False),
        (["a.py:on_signal", "threading.py:wait"], False),
        (["a.py:<module>", "<frozen importlib._bootstrap>:_load"], False),
    ],
)
def test_stacks_pasted_outermost_first(pasted, is_turned):
    files, names = zip(*(each.split(":") for each in pasted), strict=True)
    text = "\n".join(f'File "{f}", line 1 in {n}' for f, n in zip(files, names, strict=True))
    assert stacks(text) == [list(names[::-1] if is_turned else names)]


def test_frame_numbers_are_kept_and_gaps_are_told():
    diagnosis = analyze("#1  0x10 in a ()\n#2  0x20 in b ()\n...\n#7  0x30 in c ()")
    assert [frame.number for frame in diagnosis.processes[0].threads[0].frames] == [1, 2, 7]
    assert "thread 1 lacks #0 and #3-6" in render(diagnosis, "text")
    assert not analyze(PASTES["gdb upside down"]).warnings


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ('"main" #1 prio=5 os_prio=0 tid=0x00007f10 nid=0x2a waiting\n\tat a.B.c(B.java:3)', "jstack"),
        ("goroutine 1 [chan receive]:\nmain.main()\n\t/src/m.go:3 +0x1d", "panicparse"),
    ],
)  # fmt: skip
def test_java_and_go_are_refused_by_name(text, tool):
    with pytest.raises(TriageError, match=tool):
        analyze(text)
    assert tool in analyze(f"{text}\n{PASTES['folly']}").warnings[0]


@pytest.mark.parametrize(("field", "rule"), [(0x2D0, "join-cycle"), (0x2E0, None)])
def test_a_join_that_prints_the_address_of_its_targets_id(field, rule):
    text = "".join(
        f"Thread {n} (Thread {0x7F00000 * n:#x} (LWP 10{n})):\n"
        f"#0  0x10 in pthread_join (threadid={0x7F00000 * (5 - n) + field})\n#1  0x2{n} in f{n} ()\n"
        for n in (3, 2)
    )
    diagnosis = analyze(text)
    assert (diagnosis.findings[0].rule if diagnosis.verdict == "deadlock" else None) == rule


@pytest.mark.parametrize(
    "text",
    [
        *PASTES.values(),
        *(path.read_text() for path in sorted(DUMPS.glob("lock-order.*.txt"))),
        *(dump(f"gil-held-wait.{tool}") for tool in ("py-spy", "pystack")),
    ],
    ids=lambda text: str(len(text)),
)
def test_a_dump_in_a_long_log_is_read_whole(text):
    assert analyze(f"{QUIET_LOG}{text}\n{QUIET_LOG}").processes == analyze(text).processes


def test_a_message_in_a_long_log_is_found():
    message = "terminate called after throwing an instance of '__gnu_cxx::recursive_init_error'\n"
    text = QUIET_LOG + message + QUIET_LOG + gdb_dump("pause < main")
    assert analyze(text).messages == (message.strip(),)
