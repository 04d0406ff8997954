"""Live PyTorch jobs. Several run side by side, since importing PyTorch takes most of the time."""

import subprocess

import pytest

from samples.hang import PROGRAMS, running
from tests.runtimes import python_with_torch
from tests.support import report
from triage.capture.linux import procfs

DEADLOCKS = {
    "on_rank_0": ("collective-mismatch", [0], "under the test of the rank at training.py:"),
    "uneven": ("collective-mismatch", [1], "give every rank as many batches"),
    "skipped": ("collective-mismatch", [2], "agree before the `continue`"),
    "joined": ("collective-mismatch", [1], "gather_scores out of the Join block"),
    "raised": ("collective-mismatch", [1], "mend that KeyError"),
    "groups": ("group-order", [2], "one order"),
    "sends": ("collective-mismatch", [0, 1, 2], "one side receive"),
    "make_group": ("rendezvous-incomplete", [0], "call new_group on every rank"),
}
STALLS = {
    "polled": ("collective-mismatch", [0], "same collectives"),
    "in_store": ("collective-straggler", [1, 2], "provide what in_store waits for"),
    "sends_later": ("collective-mismatch", [0, 1, 2], "one side receive"),
    "loader": ("collective-straggler", [1], "what holds up Pictures.__getitem__"),
    "too_few": ("rendezvous-incomplete", [3], "start as many ranks"),
}


def jobs(*scenes):
    command = [python_with_torch(), PROGRAMS / "training.py", *scenes]
    return running(command, settle=3, stderr=subprocess.DEVNULL)


def by_scene(found, launcher, scenes):
    """The first claim on each job, whose launchers were started in the order of the scenes."""
    launchers = dict(zip(sorted(procfs.children(launcher.pid)), scenes, strict=True))
    parents = {process["pid"]: process["parent"] for process in found["processes"]}
    claims = {}
    for claim in found["findings"] + found["leads"]:
        pid = found["processes"][claim["threads"][0]["process"]]["pid"]
        while pid and pid not in launchers:
            pid = parents.get(pid)
        claims.setdefault(launchers.get(pid), claim)
    return claims


@pytest.mark.parametrize(("expected", "verdict"), [(DEADLOCKS, "deadlock"), (STALLS, "stalled")])
def test_hung_jobs(expected, verdict):
    with jobs(*expected) as launcher:
        found = report("attach", launcher.pid)
        claims = by_scene(found, launcher, expected)
    assert found["verdict"] == verdict
    for scene, (rule, ranks, fix) in expected.items():
        claim = claims[scene]
        assert (claim["rule"], claim["ranks"]) == (rule, ranks), claim["summary"]
        assert fix in claim["fix"], scene
        assert (claim["confidence"] == "possible") == (verdict == "stalled"), scene


def test_ranks_that_wait_for_one_at_work_are_healthy():
    with jobs("evaluates", "in_store", "make_group", "healthy") as launcher:
        found = report("attach", launcher.pid)
    assert found["verdict"] == "no-deadlock", found["summary"]
    assert "for rank 0, still at work in evaluate" in found["summary"]
