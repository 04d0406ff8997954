"""Signatures, and `triage group`."""

import json
import re
import shutil

import pytest

from samples.hang import DUMPS, SAMPLES
from tests.support import DATA, dump, gdb_dump, report, triage
from triage import analyze

LOCK = "__lll_lock_wait < pthread_mutex_lock"


def signature(text):
    found = analyze(text)
    return (*found.findings, *found.leads)[0].signature


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("lock-order", "gdb gdb-full gdb-wrapped gdb-mi lldb eu-stack"),
        ("mutex-reentry", "gdb lldb"),
        ("signal-reentry", "gdb lldb"),
        ("static-init-recursion", "gdb lldb"),
        ("gil-held-wait", "gdb lldb eu-stack"),
    ],
)
def test_every_tool_gives_one_signature(name, tools):
    assert len({signature(dump(f"{name}.{tool}")) for tool in tools.split()}) == 1


def test_addresses_lines_and_idle_threads_have_no_part_in_it():
    text = dump("lock-order.gdb")
    moved = re.sub(r"(\.c:)(\d+)", r"\g<1>1\2", text.replace("0x00005", "0x00006"))
    idler = gdb_dump("main", "epoll_wait < listen").partition("\n\n")[0].replace("d 2 (", "d 99 (")
    assert signature(f"{idler}\n\n{moved}") == signature(text)


def test_samples_of_different_bugs_differ():
    captured = {name: each for name, each in SAMPLES.items() if each.dump and each.rule}
    bugs = {}
    for name, sample in captured.items():
        bugs.setdefault(signature(dump(f"{name}.gdb")), set()).add((sample.file, sample.rule))
    assert [each for each in bugs.values() if len(each) > 1] == []


def test_one_wait_from_two_callers_is_two_bugs():
    first, second = (gdb_dump(f"{LOCK} < write_log < {name} < main") for name in ("pay", "ship"))
    assert signature(first) != signature(second)


def test_dumps_that_hide_pythons_frames_are_not_merged():
    waits = "sem_wait < PyThread_acquire_lock_timed < _PyEval_EvalFrameDefault < Py_RunMain"
    text = gdb_dump(waits)
    assert signature(text) != signature(text.replace("LWP 101", "LWP 707"))


@pytest.fixture
def tracker(tmp_path):
    folder = tmp_path / "reports"
    folder.mkdir()
    for name in (
        "mutex-reentry.gdb",
        "lock-order.gdb",
        "lock-order.lldb",
        "join-cycle.healthy.gdb",
    ):
        shutil.copy(DUMPS / f"{name}.txt", folder)
    triage(DUMPS / "lock-order.eu-stack.txt", "-o", folder / "saved.json")
    (folder / "<b>*note*.txt").write_text("It hangs.")
    return folder


def test_bugs_come_commonest_first_and_no_file_is_lost(tracker):
    found = report("group", tracker)
    assert [(each["rule"], len(each["files"])) for each in found["groups"]] == [
        ("lock-order", 3),
        ("mutex-reentry", 1),
    ]
    assert found["groups"][0]["signature"] == signature(dump("lock-order.gdb"))
    assert [len(found[key]) for key in ("undiagnosed", "unreadable")] == [1, 1]
    assert "holds no backtrace" in found["unreadable"][0]["reason"]


def test_all_four_formats_list_every_file_as_text(tracker, tmp_path):
    files = [tmp_path / f"bugs.{suffix}" for suffix in ("json", "md", "html")]
    done = triage("group", tracker, *(part for file in files for part in ("-o", file)))
    as_json, markdown, page = (file.read_text() for file in files)
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "2 distinct bugs in 6 files.")
    assert all("saved.json" in each for each in (done.stdout, as_json, markdown, page))
    assert "<b>*note" not in markdown + page


def test_a_file_of_an_earlier_release_is_grouped():
    found = report("group", DATA / "saved")
    assert found["groups"] and not found["unreadable"]


def test_files_that_are_all_unreadable_are_listed_and_an_error(tmp_path):
    done = triage("group", tmp_path / "missing.txt", "--format", "json")
    assert (done.returncode, len(json.loads(done.stdout)["unreadable"])) == (2, 1)
