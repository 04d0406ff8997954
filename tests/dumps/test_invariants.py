"""Changes to a dump that must not change the answer."""

import json
import re

import pytest

from samples.hang import DUMPS, SAMPLES
from tests.support import dump, gdb_dump, refusal, report, said
from triage import analyze
from triage.report import render
from triage.saved.json import load_saved

CAPTURED = [name for name, sample in SAMPLES.items() if sample.dump]
LOG = "2026-01-05 10:00:01 INFO request served in 12 ms\n" * 4000


def sure_rules(found):
    return {f["rule"] for f in found["findings"] if f["confidence"] != "possible"}


@pytest.mark.parametrize("name", CAPTURED)
def test_a_saved_diagnosis_is_the_same_one(name):
    diagnosis = analyze(dump(f"{name}.gdb"))
    assert render(load_saved(render(diagnosis, "json"), name), "text") == render(diagnosis, "text")


def test_a_crash_is_reported_wherever_it_stands_in_a_log():
    fault = 'Thread 1 "app" received signal SIGSEGV, Segmentation fault.\n'
    text = gdb_dump("parse < main", "poll < serve")
    near, far = fault + text, LOG + fault + LOG[:19600] + text + LOG
    assert said(analyze(far)) == said(analyze(near)) == ("crash", "crash", "proven")


@pytest.mark.parametrize("name", CAPTURED)
def test_names_do_not_change_whether_it_is_a_deadlock(name):
    text = dump(f"{name}.gdb")
    diagnosis = analyze(text)
    renamed = re.sub(r'(?<=\) ")[^"]*(?=")', "appraised mutex", text)
    frames = (f for t in diagnosis.processes[0].threads for f in t.frames)
    own = {f.function for f in frames if (f.file or "").startswith("/opt/samples/")}
    for function in filter(re.compile(r"(?!main$)[a-z]\w+").fullmatch, filter(None, own)):
        renamed = re.sub(rf"(?<![\w/]){function}(?= \()", f"{function}_mutex_stats", renamed)
    assert renamed != text

    def is_sure(each):
        return each.verdict in ("deadlock", "crash")

    assert is_sure(analyze(renamed)) == is_sure(diagnosis)


def with_thread_ids_of(text, other):
    """Containers give different programs the same thread ids."""
    ours, theirs = (sorted(set(re.findall(r"LWP (\d+)", each)), key=int) for each in (text, other))
    ids = dict(zip(ours, theirs, strict=False))
    return re.sub(r"(?<=LWP )\d+", lambda found: ids.get(found[0], found[0]), text)


def test_two_programs_with_the_same_thread_ids_are_kept_apart(tmp_path):
    other = with_thread_ids_of(dump("join-cycle.gdb"), dump("lock-order.gdb"))
    (tmp_path / "pod.txt").write_text(other)
    found = report(DUMPS / "lock-order.gdb.txt", tmp_path / "pod.txt")
    assert sure_rules(found) == {"lock-order", "join-cycle"}


def test_a_folder_is_its_files_and_none_of_them_is_overwritten(tmp_path):
    (tmp_path / "node1.txt").write_text(dump("join-cycle.healthy.gdb"))
    saved = json.dumps(report(DUMPS / "lock-order.gdb.txt"))
    (tmp_path / "node2.json").write_text(saved)
    assert sure_rules(report(tmp_path)) == {"lock-order"}
    refusal(tmp_path, "-o", tmp_path / "node2.json")
    assert (tmp_path / "node2.json").read_text() == saved
