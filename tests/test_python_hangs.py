"""Hangs on Python's own objects, in real programs on each interpreter."""

import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from samples.hang import OF_OBJECTS, PROGRAMS, SAMPLES, command, running
from tests.cores import core_of
from tests.runtimes import python
from tests.support import blamed_frames, first, opening, report, triage
from triage import analyze
from triage.model.snapshot import LONG_WAIT

# For the other interpreters: what test_python_layouts.py does not show.
FEW = ["python-barrier", "python-signal", "python-exit", "task-thread-lock", "process-forkserver"]


def diagnoses(names, **options):
    """The programs settle side by side."""
    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(running(command(name, **options), 0)) for name in names]
        time.sleep(LONG_WAIT + 0.3)
        return {n: report("attach", each.pid) for n, each in zip(names, started, strict=True)}


def expected(names):
    return {name: (SAMPLES[name].rule, SAMPLES[name].live) for name in names}


def names_in(file):
    return [name for name, sample in SAMPLES.items() if sample.file == file]


@pytest.mark.parametrize("file", OF_OBJECTS)
def test_samples_are_named(file):
    found = diagnoses(names_in(file))
    assert {name: first(each) for name, each in found.items()} == expected(found)
    for name, each in found.items():
        functions = {(frame["function"] or "").rpartition(".")[2] for frame in blamed_frames(each)}
        assert SAMPLES[name].blamed in functions, name
        assert SAMPLES[name].blamed in opening(each)["summary"] + opening(each)["fix"], name


@pytest.mark.parametrize("file", OF_OBJECTS)
def test_near_misses_are_healthy(file):
    found = diagnoses(names_in(file), healthy=True)
    verdicts = {name: (each["verdict"], each["leads"]) for name, each in found.items()}
    assert verdicts == {name: ("no-deadlock", []) for name in found}


@pytest.mark.parametrize("version", ["3.9", "3.13", "3.14t", "3.15"])
def test_other_interpreters_give_the_same(version):
    found = diagnoses(FEW, python=python(version))
    assert {name: first(each) for name, each in found.items()} == expected(FEW)


def test_tasks_are_in_every_form_of_the_report(tmp_path):
    files = [tmp_path / f"report.{suffix}" for suffix in ("txt", "md", "html", "json")]
    with running(command("task-cycle")) as process:
        triage("attach", process.pid, "--redact", *(f"-o{file}" for file in files))
    for file in files:
        words = ("outbound", "inbound", "move_stock", "async with source:")
        assert [word for word in words if word not in file.read_text()] == [], file
    threads = json.loads(files[-1].read_text())["processes"][0]["threads"]
    names = {thread["name"]: thread["tid"] for thread in threads}
    assert (names["MainThread"], names["outbound"]) == (process.pid, None)
    assert triage(files[-1], files[-1]).stdout.startswith("DEADLOCK (proven)  task-cycle")


def test_a_cycle_is_found_among_ten_thousand_tasks():
    with running([sys.executable, PROGRAMS / "python_tasks.py", "crowd", "10000"], 1) as process:
        found = report("attach", process.pid)
    tasks = [thread["task"] for thread in found["processes"][0]["threads"] if thread["task"]]
    assert first(found) == ("task-cycle", "likely"), "a task that was not read may release a lock"
    assert len(tasks) <= 200
    assert sum(1 + task["unlisted"] for task in tasks) == 10_004


@pytest.mark.parametrize("name", ["task-cycle", "python-futures", "python-wrappers"])
def test_a_core_gives_the_same(tmp_path, name):
    with running(command(name, python=python("3.11"))) as process:
        core = core_of(process, tmp_path)
    assert first(report("core", core)) == expected([name])[name]
    core.unlink()


def test_objects_are_read_with_no_source_file(tmp_path):
    (copy := tmp_path / "app.py").write_text((PROGRAMS / "python_tasks.py").read_text())
    with running([sys.executable, copy, "locks"]) as process:
        copy.unlink()
        assert first(report("attach", process.pid)) == ("task-cycle", "proven")


@pytest.mark.parametrize(
    "name",
    [
        "python-barrier",
        "python-task-done",
        "python-exit",
        "process-join-first",
        "process-killed-worker",
    ],
)
def test_a_py_spy_paste_gives_the_same_rule_as_possible(name):
    def claims(healthy):
        with running(command(name, healthy=healthy)) as process:
            py_spy = [Path(sys.executable).with_name("py-spy"), "dump", "--subprocesses", "--pid"]
            text = subprocess.check_output([*py_spy, str(process.pid)], text=True)
        return [(finding.rule, finding.confidence) for finding in analyze(text).findings]

    assert (claims(False), claims(True)) == ([(SAMPLES[name].rule, "possible")], [])


def test_a_sleep_through_select_and_sqlites_busy_wait(tmp_path):
    """Python 3.9 sleeps in `select`, and conda-forge's SQLite has inlined its busy handler."""
    script = (
        "import sqlite3, threading, time\n"
        "def insert(): sqlite3.connect('db', timeout=600).execute('begin immediate')\n"
        "(db := sqlite3.connect('db')).execute('begin immediate')\n"
        "threading.Thread(target=insert).start(), print('ready', flush=True), time.sleep(600)"
    )
    with running([python("3.9"), "-c", script], cwd=tmp_path) as process:
        doing = {group["doing"] for group in report("attach", process.pid)["groups"]}
    assert doing == {"sleeps", "waits for the lock on db"}
