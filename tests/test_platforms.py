"""Other C libraries and kernels, and machines with no debugger."""

import os
import re
import shutil
import struct

import pytest

from samples.hang import PROGRAMS, SAMPLES, command, compiled, running
from tests import runtimes
from tests.cores import core_of
from tests.support import DATA, blamed_frames, first, patched, program, report, triage
from triage import analyze
from triage.capture.elf.image import unsigned
from triage.capture.linux.machine import AARCH64, X86_64, Call
from triage.capture.linux.memory import Mapping, Memory
from triage.capture.waits.futex import Target
from triage.capture.waits.readings import call_reading


def attached(arguments, *flags, **options):
    with running(arguments) as process:
        return report("attach", process.pid, *flags, **options)


def readings(found):
    return [thread["reading"] for thread in found["processes"][0]["threads"]]


@pytest.fixture
def no_debugger(tmp_path):
    return {**os.environ, "PATH": str(tmp_path)}


@pytest.mark.parametrize("glibc", runtimes.GLIBCS)
@pytest.mark.parametrize("name", ["lock-order", "join-cycle"])
def test_each_glibc(glibc, name):
    binary = runtimes.with_glibc(PROGRAMS / SAMPLES[name].command.split()[0], glibc)
    found = attached([binary])
    assert first(found) == (name, "proven")
    libc = blamed_frames(found)[0]["module"]
    assert libc.startswith("/usr/lib/") == (glibc == "system")
    assert attached([binary, "healthy"])["verdict"] == SAMPLES[name].near_miss


@pytest.mark.parametrize("glibc", runtimes.GLIBCS)
def test_the_gil_on_each_glibc(glibc):
    found = attached([runtimes.python_3_13(glibc), DATA / "gil_mutex.py"])
    assert first(found) == ("gil-lock-order", "proven")


def test_a_join_as_glibc_2_43_makes_it():
    tid_field, data = 0x7F0000002990, bytearray(0x4000)
    struct.pack_into("<I572xQ272xI", data, 0x2990, 102, tid_field + 64, 2)
    stack = Mapping(0x7F0000000000, 0x7F0000004000, "rw-p", 0, "")
    memory = Memory([stack], lambda at, size: bytes(data[at - stack.start :][:size]))
    target = Target(X86_64, memory, {101: 101, 102: 102})
    target.musl = False

    def waiting_on(address):
        return call_reading(target, Call("futex", (address, 0x109, 2, 0, 0, 0), 0, 0))

    assert (waiting_on(tid_field + 856).kind, waiting_on(tid_field + 856).owner) == ("join", 102)
    assert waiting_on(tid_field - 856).kind == "futex"  # a thread-local, below the struct


def test_the_logging_lock_of_python_3_13(tmp_path):
    (script := tmp_path / "app.py").write_text(
        "import logging, threading, time\nlogging._lock.acquire()\n"
        "threading.Thread(target=lambda: logging.getLogger('app')).start()\n"
        "print('ready', flush=True); time.sleep(600)"
    )
    assert "the logging module's lock" in attached([runtimes.python_3_13(), script])["summary"]


def test_static_musl_is_not_read_as_glibc():
    binary = compiled(PROGRAMS / "join_cycle.c", ["musl-gcc", "-O2", "-static"])
    assert first(attached([binary])) == ("join-cycle", "proven")


def test_a_folder_named_musl_changes_nothing(tmp_path):
    (tmp_path / "musl").mkdir()
    copy = shutil.copy(command("lock-order")[0], tmp_path / "musl")
    assert first(attached([copy])) == ("lock-order", "proven")


@pytest.mark.parametrize(("flags", "confidence"), [([], "proven"), (["-s"], "likely")])
def test_a_lock_is_proven_only_where_frames_confirm_it(flags, confidence):
    binary = compiled(PROGRAMS / "lock_order.c", ["gcc", "-O2", "-pthread", "-static", *flags])
    assert first(attached([binary])) == ("lock-order", confidence)


@pytest.mark.parametrize(("arguments", "rule"), [([], "lock-order"), (["self"], "mutex-reentry")])
def test_priority_inheritance(arguments, rule):
    assert first(attached([program("inheriting.c"), *arguments], "--stop")) == (rule, "proven")
    assert attached([program("inheriting.c"), *arguments])["verdict"] == "deadlock"
    assert triage("run", "--kill-on-deadlock", program("inheriting.c"), *arguments).stderr.count(
        "has deadlocked"
    )


def test_a_parked_rust_thread_waits_for_no_lock():
    found = attached([compiled(DATA / "parked.rs", ["rustc", "-O"])])
    assert (found["verdict"], readings(found)[1]["kind"]) == ("no-deadlock", "futex")


@pytest.mark.parametrize(
    ("name", "flavour"),
    [
        ("lock-order", "debug"),
        ("static-init-cycle", "release"),
        ("signal-reentry", "release"),
        ("gil-held-wait", "release"),
    ],
)
def test_no_debugger_is_needed(no_debugger, name, flavour):
    with running(command(name, flavour)) as process:
        found, usual = (report("attach", process.pid, env=e) for e in (no_debugger, os.environ))
    assert first(found) == (SAMPLES[name].rule, SAMPLES[name].live)
    assert "may be missing" in found["warnings"][0] and "apt install" in found["warnings"][0]
    ours, theirs = ({f["address"] for f in blamed_frames(each)} for each in (found, usual))
    assert ours == theirs


def test_a_core_needs_no_debugger(no_debugger, tmp_path):
    with running(command("lock-order")) as process:
        core = core_of(process, tmp_path)
    found = report("core", core, env=no_debugger)
    assert first(found) == ("lock-order", "proven")
    assert {"insert", "compact"} <= {
        f["function"] for f in blamed_frames(found) if not f["guessed"]
    }


# /proc as gVisor writes it.
GVISOR = """
import re
from triage.capture.linux import procfs
real = procfs.text
procfs.text = lambda p: "" if p.endswith("/syscall") else re.sub(r"(?m)^(Sig|NS)\\w+:.*\\n", "", real(p))
"""
UNKNOWN_PYTHON = "from triage.capture.python.vm import layouts\nlayouts.LAYOUTS.clear()"


@pytest.mark.parametrize(
    ("patch", "lack"),
    [(GVISOR, "the system calls of"), (UNKNOWN_PYTHON, r"the frames of Python 3\.\d+ in")],
)
@pytest.mark.parametrize("healthy", [False, True])
def test_what_cannot_be_read_is_named_and_earns_no_verdict(patch, lack, healthy):
    with running(command("python-lock", healthy=healthy)) as process:
        done = triage("attach", process.pid, base=patched(patch))
    assert done.returncode == 3
    assert re.search(f"Could not read {lack} process {process.pid}", done.stdout)


def test_signed_return_addresses_lose_their_signature():
    code = Mapping(0xAAAA0000_0000, 0xAAAA0001_0000, "r-xp", 0, "/app")
    stack = Mapping(0xFFFF0000_0000, 0xFFFF0001_0000, "rw-p", 0, "[stack]")
    words = [0x005A_AAAA0000_0040, 0x005A_FFFF0000_0040]  # only the first points into code
    data = b"".join(word.to_bytes(8, "little") for word in words)
    plain = unsigned(data, AARCH64, Memory([code, stack], lambda *_: b""))
    assert list(memoryview(plain).cast("Q")) == [0xAAAA0000_0040, words[1]]


@pytest.mark.parametrize(
    ("function", "name"), [("all_gather_single", "all_gather"), ("gather_single", "gather")]
)
def test_collectives_on_single_tensors(function, name):
    def rank(number, call):
        return (
            f"[rank{number}]: Process {100 + number}: python train.py\n"
            f'[rank{number}]: Thread {100 + number} (idle): "MainThread"\n'
            f"[rank{number}]:     {call} (torch/distributed/distributed_c10d.py:4400)\n"
            f"[rank{number}]:     step (train.py:20)\n"
        )

    summary = analyze(rank(0, function) + rank(1, function) + rank(2, "barrier")).summary
    assert f"ranks 0-1 in {name}, rank 2 in barrier; look at rank 2" in summary
