"""A log's messages may look like frames. They make no thread, and join none."""

import pytest

from tests.dumps.test_formats import stacks
from tests.support import dump, gdb_dump
from triage import analyze

MESSAGES = [
    "allocated buffer @ 0x7f3a2c00{0}b20 size {0}096",
    "session: @ 0x7f3a2c00{0}b20 closed",
    "0x00007f3a2c00{0}b20 in use",
    "0x7f3a2c00{0}b20: freed at pool.c:12",
    "worker #{0} 0x7f3a2c001b20 idle",
    "job #2{0} started (pid=44)",
    "#{0} started at 10:22",
    "#{0} error at config.yaml:12",
    "frame #{0}: decoded",
    "TID {0}: ready",
    "Connected to db{0} (db.py:1{0})",
    "user={0} (db.py:12)",
    "flushed {0} pages (log.cc:12)",
    "done (db.py:12)",
    "Chosen backend of the loop: epoll (db.py:12)",
]
PY_SPY = 'Thread 7 (idle): "MainThread"\n    wait (threading.py:320)\n    main (app.py:9)\n'


@pytest.mark.parametrize("message", MESSAGES)
@pytest.mark.parametrize("prefix", ["", "2026-01-01 10:00:00 INFO "])
def test_messages_around_a_dump_change_nothing(message, prefix):
    log = "".join(f"{prefix}{message.format(n)}\n" for n in (1, 2, 3))
    for text in (dump("lock-order.gdb"), dump("lock-order.lldb"), PY_SPY):
        clean, logged = analyze(text), analyze(f"{log}\n{text}\n{log}")
        assert (logged.verdict, logged.processes) == (clean.verdict, clean.processes)


def test_a_message_in_the_middle_of_a_stack():
    text = gdb_dump("a < b < c < d").replace("\n#3", "\njob #1 started (pid=44)\n#3")
    assert "job #1" in text and stacks(text) == [["a", "b", "c", "d"]]


@pytest.mark.parametrize(
    ("line", "is_frame"), [("12:00:01 INFO backend: epoll", False), ("        epoll", True)]
)
def test_a_message_in_the_middle_of_py_spys_stack(line, is_frame):
    text = PY_SPY.replace("    main", f"{line} (loop.py:54)\n    main")
    assert stacks(text) == [["wait", *["epoll"] * is_frame, "main"]]
    assert analyze(text).unreadable_count == (not is_frame)


def test_a_copy_that_began_after_the_first_lines_prefix():
    text = "wait (a.py:1)\n2026-01-01 12:00:01 INFO     main (a.py:2)"
    assert stacks(text) == [["wait", "main"]]


def test_what_is_left_out_is_told():
    diagnosis = analyze(f"worker #3 0x7f3a2c001b20 idle\n\n{PY_SPY}")
    assert diagnosis.warnings == ("Left out 1 frame-like line that no stack has: idle.",)


@pytest.mark.parametrize(
    ("short", "functions"),
    [
        ("#0  0x0000000000401000 in poll ()", ["poll"]),
        ("#4  0x0000000000401000 in Pool::drain () at pool.cc:3", ["Pool::drain"]),
        ("#4  0x0000000000401000 in poll () from /lib/libc.so.6", ["poll"]),
        ("#4  serve (n=1) at a.c:3\n#5  0x0000000000401000 in run () at a.c:9", ["serve", "run"]),
        ("@ 0x55d500001000 serve\n@ 0x55d500002000 run", ["serve", "run"]),
        ("12:00 INFO     serve (a.py:1)\n12:00 INFO     run (a.py:2)", ["serve", "run"]),
        ('File "a.py", line 1 in serve', ["serve"]),
    ],
)
def test_a_short_stack_beside_a_dump_is_kept(short, functions):
    text = f"{short}\n\n{gdb_dump('pause < main', 'pause < idle')}"
    assert [each for each in stacks(text) if each[0] != "pause"] == [functions]


def test_one_frame_with_nothing_better_is_kept():
    assert stacks("wait (threading.py:320)") == [["wait"]]


def test_a_native_frame_with_spaces_is_no_message():
    text = PY_SPY.replace("    wait", "    operator new (libstdc++.so.6)\n    wait")
    assert stacks(text) == [["operator new", "wait", "main"]]
