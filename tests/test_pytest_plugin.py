import os
import socket
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from samples.hang import PROGRAMS, extension
from tests.runtimes import old_pytest
from tests.support import RELOCKS, sleeps_until

TESTS = """
import os, sys, time
sys.path.insert(0, {folder!r})
import extension

def test_before(): pass
def test_hangs(): {body}
def test_after(): pass
"""


def run_pytest(folder, body, *flags, env=None, prefix=()):
    (folder / "test_app.py").write_text(TESTS.format(folder=str(extension().parent), body=body))
    command = [
        *prefix,
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "--triage-dir=out",
        *flags,
    ]
    return subprocess.run(
        command,
        cwd=folder,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=100,
    )


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=["plain", "xdist"])
def test_a_gil_deadlock_is_named(tmp_path, flags):
    done = run_pytest(
        tmp_path,
        "extension.join_thread_local(object(), False)",
        "--triage-timeout=60",
        "--triage-kill-on-deadlock",
        *flags,
    )
    assert done.returncode != 0
    assert "test_app.py::test_hangs has deadlocked" in done.stdout
    assert "DEADLOCK (proven)  gil-held-wait" in done.stdout
    (written,) = (tmp_path / "out").iterdir()
    assert written.suffix == ".html" and "test_hangs" in written.read_text()
    assert ("1 failed, 2 passed" in done.stdout) == bool(flags)


def test_a_task_cycle_is_named_at_the_timeout(tmp_path):
    body = "import asyncio, python_tasks; asyncio.run(python_tasks.locks())"
    env = {**os.environ, "PYTHONPATH": str(PROGRAMS), "PYTHONDONTWRITEBYTECODE": "1"}
    done = run_pytest(tmp_path, body, "--triage-timeout=2", env=env)
    assert "DEADLOCK (proven)  task-cycle" in done.stdout


def test_a_slow_test_fails_at_the_timeout(tmp_path):
    done = run_pytest(tmp_path, "time.sleep(600)", "--triage-timeout=2")
    assert done.returncode != 0
    assert "test_hangs is still running after 2 s" in done.stdout
    assert "sleeps in test_hangs (test_app.py:7)" in " ".join(done.stdout.split())


@pytest.mark.parametrize("flags", [[], ["--triage-timeout=60"]])
def test_healthy_tests_pass(tmp_path, flags):
    done = run_pytest(tmp_path, "time.sleep(1.5)", *flags)
    assert (done.returncode, (tmp_path / "out").exists()) == (0, False)


def test_the_watcher_is_no_child_of_the_tests(tmp_path):
    body = "import pytest; pytest.raises(ChildProcessError, os.wait)"
    assert run_pytest(tmp_path, body, "--triage-timeout=20").returncode == 0


@pytest.mark.root
def test_pytest_as_a_containers_first_process(tmp_path):
    container = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    body = "import pytest; pytest.raises(ChildProcessError, os.wait); time.sleep(600)"
    done = run_pytest(tmp_path, body, "--triage-timeout=2", prefix=container)
    assert done.returncode == 137 and "sleeps in test_hangs" in " ".join(done.stdout.split())


def test_a_killed_run_leaves_its_junit_file(tmp_path):
    run_pytest(tmp_path, "time.sleep(600)", "--triage-timeout=2", "--junitxml=ci/junit.xml")
    suite = ElementTree.parse(tmp_path / "ci/junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [(case.get("classname"), case.get("name"), len(case)) for case in suite] == [
        ("test_app", "test_before", 0),
        ("test_app", "test_hangs", 1),
    ]
    assert "is still running after 2 s" in suite.find("testcase/failure").text


@pytest.mark.parametrize("versions", [("6.2.5", "0.13.1"), ("7.2.2", "1.0.0")])
def test_older_pytests(tmp_path, versions):
    old = {**os.environ, "PYTHONPATH": str(old_pytest(*versions))}
    old |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "triage.run.pytest_plugin"}
    is_old = f"import pytest; assert pytest.__version__ == {versions[0]!r}"
    assert run_pytest(tmp_path, is_old, env=old).returncode == 0
    hung = run_pytest(tmp_path, "time.sleep(600)", "--triage-timeout=1", env=old)
    assert "test_hangs is still running" in hung.stdout


def test_a_stalled_test_is_reported_as_such_at_the_timeout(tmp_path):
    body = "import socket; server = socket.create_server(('127.0.0.1', 0)); socket.create_connection(server.getsockname()).recv(1)"
    done = run_pytest(tmp_path, body, "--triage-timeout=4", "--junitxml=junit.xml")
    assert done.returncode != 0 and "STALLED" in done.stdout
    assert "STALLED" in (tmp_path / "junit.xml").read_text()


@pytest.mark.parametrize("flags", [[], ["--triage-kill-on-deadlock"]])
def test_a_deadlocked_daemon_thread_fails_no_test(tmp_path, flags):
    done = run_pytest(tmp_path, RELOCKS + sleeps_until("out/*"), "--triage-timeout=60", *flags)
    assert (done.returncode, done.stdout.count("DEADLOCK (proven)")) == (0, 1)
    assert "test_hangs has deadlocked" not in done.stdout


def test_a_deadlocked_test_is_reported_at_once_and_ended_at_its_timeout(tmp_path):
    done = run_pytest(
        tmp_path, "extension.join_thread_local(object(), False)", "--triage-timeout=15"
    )
    assert done.stdout.index("left until its timeout") < done.stdout.index("still running after 15")


def test_earlier_failures_and_the_hung_tests_output_are_shown(tmp_path):
    (tmp_path / "test_aaa.py").write_text("def test_fails(): assert 6 * 7 == 41")
    done = run_pytest(tmp_path, "print('last', 'words'); time.sleep(600)", "--triage-timeout=2")
    assert "assert (6 * 7) == 41" in done.stdout and "last words" in done.stdout


@pytest.mark.parametrize("scheduler", ["loadfile", "loadscope", "loadgroup"])
def test_under_xdist_a_hung_test_runs_once_and_the_rest_go_on(tmp_path, scheduler):
    flags = "--triage-timeout=2", "-n", "1", "--dist", scheduler
    assert "1 failed, 2 passed" in run_pytest(tmp_path, "time.sleep(600)", *flags).stdout
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".html"]


def test_the_plugin_can_redact(tmp_path):
    def page(*flags):
        run_pytest(tmp_path, "time.sleep(600)", "--triage-timeout=1", "-k", "not CANARY", *flags)
        return "".join(path.read_text() for path in (tmp_path / "out").iterdir())

    assert socket.gethostname() in page() or "CANARY" in page()
    redacted = page("--triage-redact")
    assert socket.gethostname() not in redacted and "CANARY" not in redacted
