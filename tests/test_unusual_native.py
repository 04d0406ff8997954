"""Native programs that wait, or are built or started, otherwise than most."""

import os
import shutil
import signal
import struct
import subprocess
import sys

import pytest

from samples.hang import PROGRAMS, compiled, running
from tests.support import (
    DATA,
    blamed_frames,
    eventually,
    first,
    opening,
    opening_rules,
    patched,
    program,
    report,
    triage,
)
from triage.capture.linux import procfs
from triage.capture.linux.machine import X86_64, Call
from triage.capture.linux.memory import Mapping, Memory
from triage.capture.waits.futex import Target
from triage.capture.waits.readings import call_reading

WAITS = {
    "splice": ("deadlock", "pipe-deadlock"),
    "sendfile": ("deadlock", "pipe-deadlock"),
    "fifo": ("stalled", "pipe-deadlock"),
    "futex_wait": ("deadlock", "lost-wakeup"),
    "futex_waitv": ("deadlock", "lost-wakeup"),
    "io_uring": ("deadlock", "lost-wakeup"),
    "dead-owner": ("deadlock", "dead-owner"),
}


def attached(arguments, *flags, **options):
    with running(arguments) as process:
        return report("attach", process.pid, *flags, **options)


def lock_order(*compiler):
    return compiled(PROGRAMS / "lock_order.c", [*compiler, "-pthread"])


def test_unusual_waits_are_read(tmp_path):
    commands = {mode: [program("unusual_waits.c"), mode] for mode in WAITS}
    assert opening_rules(commands, tmp_path) == WAITS


@pytest.mark.root
def test_a_system_v_semaphore_is_not_cleared():
    found = attached(["unshare", "--ipc", program("unusual_waits.c"), "semop"])
    assert found["verdict"] in ("stalled", "inconclusive") and "semaphore" in found["summary"]


def test_the_endless_waits_of_libcxx_are_not_cleared(tmp_path):
    binary = compiled(DATA / "latch.cpp", ["clang++", "-std=c++20", "-O2", "-g", "-stdlib=libc++"])
    commands = {mode: [binary, mode] for mode in ("latch", "semaphore", "barrier")}
    found = opening_rules(commands, tmp_path).values()
    assert all(verdict in ("stalled", "inconclusive") and rule for verdict, rule in found)


def test_a_32_bit_process_is_said_to_be_unread():
    found = attached([program("i386.c", "-m32", "-nostdlib", "-static", "-fno-pie")])
    assert (found["verdict"], found["warnings"]) == ("inconclusive", [])
    assert "the system calls of" in found["processes"][0]["unread"][0]


def test_a_once_flag_in_a_forked_child_is_known_without_names(tmp_path):
    no_debugger = {**os.environ, "PATH": str(tmp_path)}
    found = attached([program("unusual_waits.c"), "once"], env=no_debugger)
    assert found["processes"][1]["threads"][0]["reading"]["kind"] == "once"


@pytest.mark.parametrize(
    ("mode", "wait"), [("poll", ("io", False)), ("nanosleep", ("sleep", True))]
)
def test_a_call_is_the_same_after_a_stop(mode, wait):
    with running([program("unusual_waits.c"), mode]) as process:
        process.send_signal(signal.SIGSTOP)
        assert eventually(lambda: procfs.status(process.pid)["State"][0] == "T")
        process.send_signal(signal.SIGCONT)
        reading = report("attach", process.pid)["processes"][0]["threads"][0]["reading"]
    assert (reading["kind"], reading["timed"]) == wait


def test_a_priority_ceiling_mutex_names_its_owner():
    word = 50 << 19 | 2  # the ceiling, and "locked with waiters"
    data = struct.pack("<5I", word, 0, 102, 1, 64).ljust(4096, b"\0")
    page = Mapping(0x5000, 0x6000, "rw-p", 0, "")
    memory = Memory([page], lambda at, size: data[at - page.start :][:size])
    target = Target(X86_64, memory, {101: 101, 102: 102})
    target.musl = False
    reading = call_reading(target, Call("futex", (page.start, 0x80, word, 0, 0, 0), 0, 0))
    assert (reading.kind, reading.owner) == ("mutex", 102)


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -g -O2 -Wl,--compress-debug-sections=zstd",
        "clang -g -O2 -fuse-ld=lld -Wl,-z,max-page-size=65536",
    ],
)
def test_other_linkings_keep_their_names_and_lines(compiler):
    found = attached([lock_order(*compiler.split())])
    assert "compact" in {frame["function"] for frame in blamed_frames(found) if frame["line"]}


def test_split_debug_info_has_lines(tmp_path):
    compiler = ["clang", "-g", "-O2", "-gsplit-dwarf", "-pthread", PROGRAMS / "lock_order.c"]
    subprocess.run(compiler, cwd=tmp_path, check=True)
    found = attached([tmp_path / "a.out"])
    assert "compact" in {frame["function"] for frame in blamed_frames(found) if frame["line"]}


@pytest.mark.parametrize("compiler", ["gcc -O0", "gcc -O2", "clang -O2"])
def test_frame_pointers_are_found_without_a_stop(compiler):
    def calls(found):
        return [(frame["address"], frame["guessed"]) for frame in blamed_frames(found)]

    with running([lock_order(*compiler.split(), "-fno-omit-frame-pointer")]) as process:
        assert calls(report("attach", process.pid)) == calls(
            report("attach", "--stop", process.pid)
        )


@pytest.mark.root
def test_a_program_in_a_chroot_has_names_without_privileges(tmp_path):
    shutil.copy(lock_order("gcc", "-static"), tmp_path / "app")
    script = "from triage.capture import live\nreal = live.os.path.isfile\n"
    script += "live.os.path.isfile = lambda p: not p.startswith('/proc/') and real(p)"
    found = attached(["chroot", tmp_path, "/app"], base=patched(script))
    assert "compact" in {frame["function"] for frame in blamed_frames(found)}


def test_a_lock_that_was_taken_far_out_is_placed_there():
    found = attached([compiled(DATA / "deep.cpp", ["g++", "-g"]), "300", "1"])
    assert found["summary"].startswith("save_all holds store")


def test_like_children_are_unwound_once(tmp_path):
    trace = ["strace", "-f", "-o", tmp_path / "calls", "-e", "trace=execve"]
    found = attached([compiled(DATA / "deep.cpp", ["g++", "-g"]), "1", "12"], prefix=trace)
    calls = (tmp_path / "calls").read_text()
    assert (opening(found)["rule"], len(found["processes"])) == ("mutex-reentry", 13)
    assert calls.count('/eu-stack", [') <= 3 and calls.count('/gdb", [') <= 4


def test_a_file_lock_is_known_by_its_inode(tmp_path):
    for name in "ab":
        (tmp_path / name).touch()
        os.link(tmp_path / name, tmp_path / f"{name}.link")
    (script := tmp_path / "app.py").write_text(
        "import fcntl, os, time\n"
        "names = ('a', 'b') if os.fork() else ('b.link', 'a.link')\n"
        "first, second = map(open, names)\n"
        "fcntl.flock(first, fcntl.LOCK_EX); time.sleep(0.3); print('ready', flush=True)\n"
        "fcntl.flock(second, fcntl.LOCK_EX)\n"
    )
    with running([sys.executable, script], cwd=tmp_path) as process:
        assert first(report("attach", process.pid))[0] == "lock-order"


def test_a_process_that_execs_while_it_is_read_is_said_to():
    execs = """
import os, signal, time
from triage.capture.stacks import live_frames
real = live_frames.copy_threads
def after_exec(live, stop):
    os.kill(live.pid, signal.SIGUSR1); time.sleep(0.5)
    return real(live, stop)
live_frames.copy_threads = after_exec
"""
    script = "import os, signal; signal.signal(10, lambda *_: os.execlp('sleep', 'sleep', '60')); "
    with running([sys.executable, "-uc", f"{script}print('ready'); signal.pause()"]) as process:
        done = triage("attach", process.pid, base=patched(execs))
    assert done.returncode == 3 and "or ran another program" in done.stdout
    assert "--debugger" not in done.stdout
