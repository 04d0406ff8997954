"""`--audit-locks` finds each hazard of the scenes, and accuses none of their look-alikes."""

import json
import os
import subprocess
import sys

import pytest

from samples.hang import command, running
from tests import runtimes
from tests.auditing import (
    NATIVE_HAZARDS,
    PYTHON_HAZARDS,
    audited,
    built,
    library,
    native_scenes,
    python_scenes,
)
from tests.support import opening, report, triage
from triage.audit.preload import Audit, Audits
from triage.report import render

INVERSION = """
import threading, time
seats, payments = threading.Lock(), threading.Lock()
def book():
    with seats:
        with payments: pass
def refund():
    with payments:
        with seats: pass
"""
IN_TURN = """
ended = []
def later():
    while not ended: time.sleep(0.001)
    refund()
threading.Thread(target=later).start()
book()
ended.append(True)
"""


def test_native_scenes():
    assert audited(*native_scenes()).hazards == sorted(NATIVE_HAZARDS.items())


@pytest.mark.parametrize("version", [v for v in runtimes.PYTHONS if "t" not in v])
def test_python_scenes(version):
    assert audited(*python_scenes(runtimes.python(version))).hazards == sorted(
        PYTHON_HAZARDS.items()
    )


def test_python_scenes_with_the_interpreter_of_the_tests():
    assert audited(*python_scenes(sys.executable)).hazards == sorted(PYTHON_HAZARDS.items())


@pytest.mark.parametrize(
    ("program", "count"),
    [("get()", 1), ("get(); threading.Thread().start()", 0), ("with threading.Lock(): get()", 0)],
    ids=["with no threads", "before they start", "under a lock"],
)
def test_a_second_caller_of_an_initialiser_is_assumed(program, count):
    script = (
        f"import ctypes, threading; native = ctypes.PyDLL({str(library('native.c'))!r})\n"
        f"def get(): native.lazy_get(ctypes.py_object(lambda: None))\n{program}"
    )
    found = audited(sys.executable, "-c", script)
    assert found.hazards == [("lazy", "static-init-cycle")] * count
    assert not count or found.diagnosis.findings[0].confidence == "possible"


def test_a_lock_that_is_taken_without_the_gil_still_gets_its_python_frames():
    findings = (diagnosis := audited(*python_scenes(sys.executable)).diagnosis).findings
    (finding,) = (each for each in findings if each.rule == "loader-lock")
    assert "listing_libraries" in finding.summary and "listing_import" in finding.summary
    assert all(any(f.python for f in diagnosis.thread(ref).frames) for ref in finding.threads)


def test_the_report_gives_both_orders_the_schedule_and_the_fix(tmp_path):
    (tmp_path / "shop.py").write_text(INVERSION + IN_TURN + "print('sold')")
    program = ["--", sys.executable, "shop.py"]
    done = triage("run", "--audit-locks", "-o", "r.json", *program, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "sold\n")
    rows = [" ".join(line.split()) for line in done.stderr.splitlines()]
    assert rows[0] == "NO DEADLOCK (likely hazard) python-lock"
    assert "takes `seats` takes `payments`" in rows and "book shop.py:5 refund shop.py:8" in rows
    start = rows.index("The schedule that would hang")
    assert rows[start + 1 : start + 5] == [
        "1. Thread 1 takes `seats` in book (shop.py:5).",
        "2. Thread 2 takes `payments` in refund (shop.py:8).",
        "3. Thread 1 waits for `payments` in book (shop.py:6).",
        "4. Thread 2 waits for `seats` in refund (shop.py:9).",
    ]
    assert rows[start + 6].startswith("Fix: take these locks in one order in book and refund")

    assert "to the file that --accept names." in rows[-3]

    saved = json.loads((tmp_path / "r.json").read_text())
    (finding,) = saved["findings"]
    assert (saved["verdict"], finding["severity"]) == ("no-deadlock", "hazard")
    assert report(tmp_path / "r.json", "--redact")["findings"] == [finding]

    strict = ["run", "--audit-locks", "--fail-on", "hazard", "--accept", "accepted.txt"]
    for accepted, status in (("other", 1), ("ref*", 0), (f"{finding['signature']}  # why", 0)):
        (tmp_path / "accepted.txt").write_text(accepted)
        done = triage(*strict, *program, cwd=tmp_path)
        assert (done.returncode, bool(done.stderr)) == (status, bool(status))


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
def test_every_format_has_the_schedule(form):
    diagnosis = audited(sys.executable, "-c", INVERSION + IN_TURN).diagnosis
    assert "The schedule that would hang" in render(diagnosis, form)


def test_a_prediction_has_the_rule_and_the_signature_of_its_hang(tmp_path):
    hang = "threading.Thread(target=refund).start(); book()"
    slow = INVERSION.replace("        with", "        time.sleep(0.2)\n        with")
    (tmp_path / "shop.py").write_text(slow + IN_TURN)
    predicted = audited(sys.executable, tmp_path / "shop.py").diagnosis.findings[0]
    (tmp_path / "shop.py").write_text(slow + hang)
    done = triage(
        "run", "--timeout", "1.5", "--format", "json", "--", sys.executable, tmp_path / "shop.py"
    )
    real = json.loads(done.stderr[done.stderr.index("{") :])["findings"][0]
    assert (predicted.rule, predicted.signature) == (real["rule"], real["signature"])


@pytest.mark.parametrize("name", ["python-join", "dead-owner", "static-init-cycle"])
def test_a_real_hang_under_the_audit_is_told_as_without_it(name):
    with Audit(Audits(locks=True, gil=False), None) as audit:
        found = []
        for environment in (audit.environment(os.environ), None):
            with running(command(name), env=environment) as hung:
                finding = opening(report("attach", hung.pid))
            found.append((finding["rule"], finding["confidence"], finding["signature"]))
    assert found[0] == found[1]


def test_pytest_names_the_tests_that_took_the_two_orders(tmp_path):
    tests = (
        "def test_book(): book()\ndef test_refund(): refund()\ndef test_both(): book(), refund()"
    )
    (tmp_path / "test_shop.py").write_text(INVERSION + tests)

    def run(*flags):
        words = [sys.executable, "-m", "pytest", "-q", "--triage-audit-locks", *flags]
        return subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=100)

    done = run("-k", "not both")
    assert (done.returncode, "2 passed" in done.stdout) == (1, True)
    assert "in test_shop.py::test_book" in done.stderr and "::test_refund" in done.stderr
    assert (tmp_path / "triage-reports/lock-audit.html").exists()
    done = run("-k", "both")  # one thread alone
    assert (done.returncode, done.stderr) == (0, "")
    assert not (tmp_path / "triage-reports/lock-audit.html").exists()


def test_what_was_not_watched_is_said(tmp_path):
    free_threaded = audited(runtimes.python("3.14t"), "-c", INVERSION + IN_TURN)
    assert (free_threaded.hazards, "free-threaded" in free_threaded.said[0]) == ([], True)

    (tmp_path / "app.rs").write_text("fn main() { std::thread::spawn(|| ()).join().unwrap() }")
    subprocess.run(["rustc", "app.rs"], cwd=tmp_path, check=True)
    assert audited(tmp_path / "app").said[0].endswith("There is Rust in app.")

    static = audited(built("churn.c", "-static"), "inner", "2")
    assert (static.hazards, "linked statically" in static.said[0]) == ([], True)


def test_both_audits_at_once():
    found = triage(
        "run",
        "--audit-locks",
        "--audit-gil",
        "--format",
        "json",
        "--",
        *python_scenes(sys.executable),
    )
    rules = [finding["rule"] for finding in json.loads(found.stderr)["findings"]]
    assert sorted(rules) == sorted([*PYTHON_HAZARDS.values(), *["gil-held-blocking"] * 2])
