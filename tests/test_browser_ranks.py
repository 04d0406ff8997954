import re

from playwright.sync_api import expect

from samples.record_jobs import JOBS
from tests import pages
from tests.dumps.test_job_files import diagnosed
from tests.support import diagnosed as diagnosis_of
from tests.support import gdb_dump
from triage import analyze
from triage.model.snapshot import Process, Snapshot


def reds(page):
    colours = page.evaluate(
        "[...document.querySelectorAll('.grid a')].map(a => a.style.background)"
    )
    channels = (map(int, re.findall(r"\d+", colour)) for colour in colours)
    return [rank for rank, (red, green, blue) in enumerate(channels) if red > 2 * max(green, blue)]


def test_each_group_shows_how_far_its_ranks_have_got(show):
    page = show(diagnosed(JOBS / "groups"))
    expect(page.locator(".progress th")).to_have_text(["group rows", "group columns"])
    expect(page.locator(".progress .odd td:last-child")).to_have_text(
        ["issued all_reduce 1, and no later one", "in all_reduce 2"]
    )
    assert reds(page) == [2]


def test_red_follows_blame_and_not_the_size_of_a_group(show):
    ranks = {n: pages.collective("barrier", f"t.py:step:{n // 2 + 1}") for n in range(9)}
    assert reds(show(pages.job(ranks))) == []


def test_ranks_in_different_files_do_not_merge():
    ranks = {n: pages.collective("barrier", f"{'ab'[n // 2]}/t.py:step:4") for n in range(4)}
    assert [group.processes for group in pages.job(ranks).ranks] == [(0, 1), (2, 3)]


def test_the_backends_thread_shows_where_like_stacks_part(show):
    def threads(operation):
        main = "pthread_cond_wait < c10d::Work::wait < _PyEval_EvalFrameDefault < _start"
        gloo = f"pthread_cond_wait < gloo::{operation} < c10d::ProcessGroupGloo::runLoop"
        return analyze(gdb_dump(main, gloo)).processes[0].threads

    operations = ["allreduce", "allreduce", "barrier"]
    ranks = (Process(101, threads(name), rank=rank) for rank, name in enumerate(operations))
    diagnosis = diagnosis_of(Snapshot(tuple(ranks)))
    assert {group.state for group in diagnosis.groups} == {"stuck", "blocked"}
    page = show(diagnosis)
    expect(page.locator(".tree ul > li > div:first-of-type code")).to_have_text(
        ["gloo::allreduce", "gloo::barrier"]
    )
