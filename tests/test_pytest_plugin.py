import subprocess
import sys

import pytest

from samples.hang import extension

TESTS = """
import sys, time
sys.path.insert(0, {folder!r})
import extension

def test_before(): pass
def test_hangs(): {body}
def test_after(): pass
"""


def run_pytest(folder, body, *flags):
    (folder / "test_app.py").write_text(TESTS.format(folder=str(extension().parent), body=body))
    command = [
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
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=100,
    )


@pytest.mark.parametrize("flags", [[], ["-n", "2"]], ids=["plain", "xdist"])
def test_a_gil_deadlock_is_named(tmp_path, flags):
    done = run_pytest(
        tmp_path, "extension.join_thread_local(object(), False)", "--triage-timeout=60", *flags
    )
    assert done.returncode != 0
    assert "test_app.py::test_hangs has deadlocked" in done.stdout
    assert "DEADLOCK (proven)  gil-held-wait" in done.stdout
    (written,) = (tmp_path / "out").iterdir()
    assert written.suffix == ".html" and "test_hangs" in written.read_text()
    assert ("1 failed, 2 passed" in done.stdout) == bool(flags)


def test_a_slow_test_fails_at_the_timeout(tmp_path):
    done = run_pytest(tmp_path, "time.sleep(600)", "--triage-timeout=2")
    assert done.returncode != 0
    assert "test_hangs is still running after 2 s" in done.stdout
    assert "sleeps in test_hangs (test_app.py:7)" in " ".join(done.stdout.split())


@pytest.mark.parametrize("flags", [[], ["--triage-timeout=60"]])
def test_healthy_tests_pass(tmp_path, flags):
    done = run_pytest(tmp_path, "time.sleep(1.5)", *flags)
    assert (done.returncode, (tmp_path / "out").exists()) == (0, False)
