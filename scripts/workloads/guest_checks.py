"""Runs inside the guest of scripts/check_guest.py, as root."""

import compileall
import contextlib
import json
import os
import platform
import resource
import signal
import subprocess
import time
from pathlib import Path

TRIAGE = ["/usr/bin/python3", "-m", "triage"]
USER = {"user": 1000, "group": 1000, "cwd": "/tmp"}
NO_DEBUGGER = {"env": {**os.environ, "PATH": "/sbin"}}
PYTHON_LOCK = ["python3", "/opt/python_lock.py", "Lock"]
failures = []


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        process.stdout.readline()
        time.sleep(2)
        yield process
        process.kill()


def triage(*arguments, **options):
    command = [*TRIAGE, arguments[0], "--format=json", *map(str, arguments[1:])]
    return subprocess.run(command, capture_output=True, text=True, **options)


def check(name, passed, detail):
    print("ok  " if passed else "FAIL", name, "" if passed else str(detail)[:1500])
    failures.extend([] if passed else [name])


def check_finding(name, done, expected, functions=()):
    text = done.stdout + done.stderr
    found = json.JSONDecoder().raw_decode(text, text.index("{"))[0] if "{" in text else {}
    claims = [(each["rule"], each["confidence"]) for each in found.get("findings", [])]
    threads = [thread for each in found.get("processes", []) for thread in each["threads"]]
    named = [f["function"] for thread in threads for f in thread["frames"] if not f["guessed"]]
    detail = claims, named, found.get("warnings", text)
    check(name, claims[:1] == [expected] and set(functions) <= set(named), detail)


def live_and_cores():
    expected = ("lock-order", "proven"), ["insert", "compact", "_start"]
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)
    with running("/opt/lock_order", cwd="/tmp") as process:
        for debugger in ("elfutils", "gdb"):
            done = triage("attach", "--debugger", debugger, process.pid)
            check_finding(f"attach with {debugger}", done, *expected)
        check_finding("attach alone", triage("attach", process.pid, **NO_DEBUGGER), *expected)
        process.send_signal(signal.SIGABRT)
        process.wait()
    check_finding("core with elfutils", triage("core", "/tmp/core"), *expected)
    check_finding("core alone", triage("core", "/tmp/core", **NO_DEBUGGER), *expected)
    with running("/opt/join_cycle") as process:
        check_finding("joins", triage("attach", process.pid), ("join-cycle", "proven"))
    with running("/opt/signal_reentry") as process:
        done = triage("attach", process.pid, **NO_DEBUGGER)
        check_finding("a signal frame", done, ("signal-reentry", "proven"), ["main"])
    with running("python3", "/opt/gil_mutex.py") as process:
        done = triage("attach", process.pid)
        check_finding("the GIL", done, ("gil-lock-order", "proven"), ["refresh"])
    with running("/opt/checked_calls", "read") as process:
        done = triage("attach", process.pid)
        process.kill()
        is_sampled = '"function":"main"' in done.stdout
        check("a long read is sampled", is_sampled and not process.stdout.read(), done)


def yama():
    Path("/proc/sys/kernel/yama/ptrace_scope").write_text("1")
    with running("/opt/lock_order", **USER) as process:
        done = triage("attach", process.pid, **USER)
        check("Yama refuses attach, and is named", "Yama" in done.stderr, done)
    done = triage("run", "--kill-on-deadlock", "--", "/opt/lock_order", **USER)
    check_finding("run under Yama", done, ("lock-order", "proven"), ["insert"])
    done = triage("run", "--timeout=15", "--", "sh", "-c", " ".join(PYTHON_LOCK) + "; :", **USER)
    check_finding("Python frames under Yama", done, ("python-lock", "likely"), ["reserve"])
    done = triage("run", "--timeout=15", "--", "/opt/accused", "undumpable-writer", **USER)
    check("an undumpable writer", "has deadlocked" not in done.stderr, done)

    tests = {
        "a fork": ("os.fork() or os.execv('/opt/lock_order', ['app']); os.wait()", "lock-order"),
        "a subprocess": ("subprocess.run(['/opt/lock_order'])", "Could not read process"),
    }
    for name, (body, said) in tests.items():
        Path("/tmp/test_app.py").write_text(f"import os, subprocess\ndef test_it(): {body}")
        plugin = ["-p", "triage.run.pytest_plugin", "--triage-timeout=25", "test_app.py"]
        done = subprocess.run(["python3", "-m", "pytest", *plugin], capture_output=True, **USER)
        check(f"pytest under Yama, {name}", said.encode() in done.stderr, done)


if __name__ == "__main__":
    features = Path("/proc/cpuinfo").read_text().split()
    print(platform.platform(), "Python", platform.python_version())
    check("pointer authentication is on", "paca" in features, features)
    compileall.compile_dir("/opt/triage", quiet=1)
    triage("explain")  # as root, so that the rest is compiled once
    live_and_cores()
    yama()
    print(f"{len(failures)} checks failed." if failures else "Every check passed.")
