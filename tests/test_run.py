import json
import os
import pty
import shlex
import signal
import subprocess
import sys

import pytest

from samples.hang import OF_OBJECTS, SAMPLES, command, extension, running
from tests.support import RELOCKS, TRIAGE, eventually, first, is_gone, refusal, sleeps_until, triage
from triage.capture.linux import procfs


def run(*arguments, flags=(), **options):
    return triage("run", *flags, "--", *arguments, **options)


def test_streams_and_status_pass_through():
    done = run("sh", "-c", "cat; echo problem >&2; exit 7", input="text")
    assert (done.stdout, done.stderr, done.returncode) == ("text", "problem\n", 7)
    assert run("sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM
    assert "Cannot run no-such-program" in refusal("run", "--", "no-such-program")


def test_the_terminal_passes_through_and_ctrl_c_comes_once():
    script = "import os, signal, time\nseen = []\nsignal.signal(2, lambda *_: seen.append(1))\nprint(os.isatty(0), flush=True)\nwhile not seen: time.sleep(.01)\ntime.sleep(.3); os._exit(40 + len(seen))"
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [*TRIAGE, "run", "--", sys.executable, "-c", script],
        preexec_fn=lambda: os.login_tty(theirs),
    ) as wrapper:
        assert os.read(ours, 4) == b"True"
        os.write(ours, b"\x03")
        assert wrapper.wait(20) == 41


def test_a_timeout_says_where_each_thread_is():
    done = run(*command("busy-loop"), flags=["--timeout", "1"])
    assert done.returncode == 124
    assert "runs in scan_records (stalls.c:" in done.stderr
    assert "sleeps in tick (sample.h:" in done.stderr


def test_signals_are_passed_on():
    with running(
        [
            *TRIAGE,
            "run",
            "--kill-children",
            "sh",
            "-c",
            "trap 'exit 5' TERM; echo ready; sleep 600 & wait",
        ]
    ) as wrapper:
        tree = procfs.with_descendants([wrapper.pid])
        wrapper.terminate()
        assert wrapper.wait(20) == 5
    assert len(tree) == 4 and all(map(is_gone, tree))


@pytest.mark.parametrize(
    "name", ["lock-order", "gil-held-wait", "gil-reentry", "pipe-deadlock", "fork-orphan"]
)
def test_a_proven_deadlock_is_ended_if_that_is_asked_for(tmp_path, name):
    summary = tmp_path / "summary.md"
    done = run(
        *command(name),
        flags=["--kill-on-deadlock", "-o", tmp_path / "r.json"],
        env={**os.environ, "GITHUB_STEP_SUMMARY": str(summary)},
    )
    found = json.loads((tmp_path / "r.json").read_text())
    assert (done.returncode, done.stdout, first(found)) == (124, "ready\n", (name, "proven"))
    assert f"DEADLOCK (proven)  {name}" in done.stderr
    assert f"## Deadlock (proven): {name}" in summary.read_text()
    assert all(is_gone(process["pid"]) for process in found["processes"])


def test_an_unprovable_one_is_caught_at_the_timeout():
    done = run(*command("once-recursion"), flags=["--timeout", "3"])
    assert done.returncode == 124
    assert "still running after 3 s" in done.stderr and "once-recursion" in done.stderr


@pytest.mark.parametrize("name", ["task-cycle", "process-killed-worker"])
def test_a_hang_on_pythons_objects_is_named_at_the_timeout(name):
    done = run(*command(name), flags=["--timeout", "3.5"])
    assert done.returncode == 124
    assert f"DEADLOCK ({SAMPLES[name].live})  {SAMPLES[name].rule}" in done.stderr


def test_every_healthy_sample_survives():
    names = [
        name
        for name, sample in SAMPLES.items()
        if not (
            sample.crashes or sample.free_threaded or sample.file in (*OF_OBJECTS, "training.py")
        )
    ]
    commands = [shlex.join(map(str, command(name, "release", healthy=True))) for name in names]
    script = " & ".join([*commands, "sleep 8"]) + '; [ "$(jobs -r | wc -l)" = "$0" ]'
    done = run("bash", "-c", script, len(names), flags=["--kill-on-deadlock", "--kill-children"])
    assert (done.returncode, "deadlock" in done.stderr.lower()) == (0, False)


def test_a_parent_with_its_own_timeout_is_left_to_use_it(tmp_path):
    script = f"""
import contextlib, os, subprocess
child = subprocess.Popen({command("lock-order")})
is_reported = False
while not is_reported:
    is_reported = os.path.exists("r.json")
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(timeout=1)
child.kill()
print("recovered")
"""
    flags = ["--kill-on-deadlock", "-o", "r.json"]
    done = run(sys.executable, "-c", script, flags=flags, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "ready\nrecovered\n")
    assert "left to run" in done.stderr


def test_a_deadlock_is_reported_at_once_and_once_and_the_command_runs_on(tmp_path):
    arguments = ["run", "--timeout=15", "-o", tmp_path / "r.json", "--", *command("lock-order")]
    with running([*TRIAGE, *arguments], settle=0, stderr=subprocess.PIPE) as wrapper:
        assert eventually((tmp_path / "r.json").exists, 14) and wrapper.poll() is None
        said = wrapper.stderr.read().decode()
        assert wrapper.wait() == 124
    assert said.count("DEADLOCK (proven)") == 1 and "still running after 15 s" in said


@pytest.mark.parametrize("flags", [[], ["--kill-on-deadlock"]])
def test_a_deadlock_that_does_not_hold_up_the_command_leaves_its_status(tmp_path, flags):
    script = RELOCKS + sleeps_until(saved := tmp_path / "r.json")
    done = run(sys.executable, "-c", script, flags=[*flags, "-o", saved])
    assert done.returncode == 0 and done.stderr.count("DEADLOCK (proven)") == 1


def test_kill_children():
    script = "setsid sleep 600 >/dev/null 2>&1 & echo $!"
    daemon = int(run("sh", "-c", script, flags=["--kill-children"]).stdout)
    assert is_gone(daemon)


def audited(body, *flags):
    script = f"import sys; sys.path.insert(0, {str(extension().parent)!r}); import extension\ndef work():\n    {body}\nwork()"
    return run(
        sys.executable,
        "-c",
        script,
        flags=["--audit-gil", "--fail-on", "hazard", "--format", "json", *flags],
    )


@pytest.mark.parametrize(
    ("body", "said", "count"),
    [
        (
            "for _ in range(3): extension.parallel_sum(False, False)",
            "thread to end in parallel_sum",
            3,
        ),
        (
            "import os; os.register_at_fork(before=lambda: extension.parallel_sum(False, False)); os.fork() or os._exit(0)",
            "thread to end in parallel_sum",
            1,
        ),
        ("extension.await_result(True)", "result in await_result", 1),
        ("extension.await_result(False)", "condition in await_result", 1),
    ],
)
def test_the_audit_flags_a_wait_with_the_gil_held(body, said, count):
    done = audited(body)
    found = json.loads(done.stderr)
    finding = next(finding for finding in found["findings"] if said in finding["summary"])
    frames = found["processes"][0]["threads"][finding["threads"][0]["thread"]]["frames"]
    assert (done.returncode, finding["rule"], finding["count"]) == (1, "gil-held-blocking", count)
    assert [frame["function"] for frame in frames if frame["python"]][-2:] == ["work", "<module>"]
    assert found["verdict"] == "no-deadlock"


@pytest.mark.parametrize(
    "body",
    [
        "extension.parallel_sum(True, False)",
        "import threading; [threading.Thread(target=lambda: [sum(range(99999)) for _ in range(50)]).start() for _ in range(3)]",
        "import _testcapi; _testcapi.run_in_subinterp('pass'); extension.parallel_sum(True, False)",
    ],
    ids=["released", "the GIL's own waits", "after a sub-interpreter"],
)
def test_the_audit_passes(body):
    done = audited(body)
    assert (done.returncode, done.stderr) == (0, "")


def test_accepted_places_and_programs_with_no_interpreter(tmp_path):
    (accepted := tmp_path / "accepted.txt").write_text("# never calls back\nparallel_*\n")
    assert audited("extension.parallel_sum(False, False)", "--accept", accepted).returncode == 0
    done = run("sort", "--parallel=2", flags=["--audit-gil"], input="b\na\n")
    assert (done.returncode, done.stdout, done.stderr) == (0, "a\nb\n", "")
