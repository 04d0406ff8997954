"""These need root, to become another user, to drop capabilities and to make namespaces."""

import os
import shutil
import subprocess

import pytest

from samples.hang import command, running
from tests.support import NOBODY, blamed_frames, eventually, first, program, refusal, report, triage
from triage.capture.linux import obstacles, procfs

PROVEN = ("lock-order", "proven")


@pytest.fixture
def hung():
    with running(command("lock-order")) as process:
        yield process.pid


def names_frames(found):
    return {"insert", "compact"} <= {
        f["function"] for f in blamed_frames(found) if not f["guessed"]
    }


def test_no_such_process():
    assert "no process 4194305" in refusal("attach", 4194305)


@pytest.mark.root
def test_another_users_process(hung):
    assert f'another user (uid 0). Run: sudo "$(command -v triage)" attach {hung}' in refusal(
        "attach", hung, prefix=NOBODY
    )


@pytest.mark.root
def test_a_container_without_sys_ptrace(hung):
    assert "--cap-add SYS_PTRACE" in refusal(
        "attach", hung, prefix=["setpriv", "--bounding-set=-sys_ptrace"]
    )


def test_yama(hung, monkeypatch):
    monkeypatch.setattr(obstacles, "yama_scope", lambda: 1)
    assert "sysctl kernel.yama.ptrace_scope=0" in obstacles.denial(hung)


def test_already_traced(hung):
    with subprocess.Popen(["strace", "-qf", "-o", os.devnull, "-p", str(hung)]) as tracer:
        try:
            assert eventually(
                lambda: all(
                    procfs.status(hung, t)["TracerPid"] != "0" for t in procfs.thread_ids(hung)
                )
            )
            found = report("attach", hung, "--stop")
        finally:
            tracer.terminate()
    assert first(found) == PROVEN
    assert f"already traced by strace ({tracer.pid})" in found["warnings"][0]


def test_no_debugger(hung, tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path)}
    assert "apt install gdb" in refusal("attach", hung, "--debugger", "gdb", env=bare)
    done = triage("doctor", env=bare)
    assert done.returncode == 0 and "triage itself named" in done.stdout


@pytest.mark.root
def test_a_child_that_cannot_be_read_is_named():
    with running([*NOBODY, program("accused.c"), "undumpable-writer"]) as process:
        found = report("attach", process.pid, prefix=NOBODY)
        (child,) = procfs.children(process.pid)
    assert found["verdict"] == "inconclusive"
    assert found["processes"][0]["unread"] == [f"process {child}"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("kill -SEGV $$", "died of signal 11"),
        ("/bin/sleep 60", "did not answer within 1 s"),
        ("exit 1", "named no frames"),
    ],
)
def test_a_debugger_that_fails(hung, tmp_path, script, message):
    (fake := tmp_path / "gdb").write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
    fake.chmod(0o755)
    found = report(
        "attach", hung, env={**os.environ, "PATH": str(tmp_path), "TRIAGE_DEBUGGER_TIMEOUT": "1"}
    )
    assert first(found) == PROVEN
    assert [message in warning for warning in found["warnings"]] == [True]


@pytest.mark.root
def test_an_ordinary_user_on_their_own_process():
    with running([*NOBODY, *command("lock-order")]) as process:
        found = report("attach", process.pid, prefix=NOBODY)
    assert first(found) == PROVEN and names_frames(found)


@pytest.mark.parametrize("debugger", ["elfutils", "gdb", "lldb"])
@pytest.mark.root
def test_other_pid_and_mount_namespaces(tmp_path, debugger):
    host, plugin = command("loader-lock", "release")
    script = f"mount -t tmpfs none {tmp_path} && cp {host} {plugin} {tmp_path} && exec {tmp_path}/loader_lock {tmp_path}/libplugin.so"
    with running(["unshare", "--pid", "--fork", "--mount", "sh", "-c", script]) as process:
        found = report("attach", process.pid, "--debugger", debugger)
    assert first(found) == ("loader-lock", "proven")
    assert {"start_plugin", "find_hook", "main"} <= {
        f["function"] for f in blamed_frames(found) if not f["guessed"]
    }


@pytest.mark.parametrize("debugger", ["elfutils", "gdb", "lldb"])
def test_a_deleted_executable(tmp_path, debugger):
    copy = shutil.copy(command("lock-order")[0], tmp_path)
    with running([copy]) as process:
        (tmp_path / "lock_order").unlink()
        found = report("attach", process.pid, "--debugger", debugger)
    assert first(found) == PROVEN and names_frames(found)


def test_a_main_thread_that_has_exited():
    with running([program("orphaned.c")]) as process:
        assert "in lock_twice for mutex" in report("attach", process.pid)["summary"]


def test_a_thread_id_stands_for_its_process(hung):
    assert report("attach", procfs.thread_ids(hung)[-1])["processes"][0]["pid"] == hung


def test_doctor():
    done = triage("doctor")
    assert (done.returncode, done.stdout.count("frames of a test process")) == (0, 3)
