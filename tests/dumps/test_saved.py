"""What each release saved opens, whole, in this one."""

import json

import pytest

from tests.support import DATA, diagnosed, report, said, triage
from triage.saved.json import load_saved

RELEASES = sorted((DATA / "saved").glob("*.json"))


def is_within(old, new):
    if isinstance(old, dict):
        # A task's `mark` was a salted hash, which meant nothing once it was saved.
        return all(is_within(value, new[key]) for key, value in old.items() if key != "mark")
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_every_value_is_kept(path):
    assert is_within(json.loads(path.read_text()), report(path))


@pytest.mark.parametrize("form", ["text", "markdown", "html"])
@pytest.mark.parametrize("path", RELEASES, ids=lambda path: path.stem)
def test_it_is_reported_in_every_form(path, form):
    rule = json.loads(path.read_text())["findings"][0]["rule"]
    assert rule in triage(path, "--format", form).stdout


def test_two_old_captures_of_a_task_cycle_are_still_a_deadlock(tmp_path):
    saved = json.loads((DATA / "saved/a7b7570.json").read_text())
    for thread in saved["processes"][0]["threads"]:
        if thread["task"]:
            thread["task"]["mark"] += 1  # as another run of that release would have salted it
    (later := tmp_path / "later.json").write_text(json.dumps(saved))
    assert report(DATA / "saved/a7b7570.json", later)["verdict"] == "deadlock"


def test_an_old_capture_of_a_client_is_not_cleared():
    saved = json.loads((DATA.parents[1] / "samples/dumps/silent-peer.attach.json").read_text())
    del saved["revision"]
    for thread in saved["processes"][0]["threads"]:
        del thread["reading"]["outbound"]
    snapshot = load_saved(json.dumps(saved), "old").snapshot()
    assert said(diagnosed(snapshot))[:2] == ("stalled", "silent-peer")
