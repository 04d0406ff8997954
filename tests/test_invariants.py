"""Other ways to capture one process, which must not change the answer."""

import os
import subprocess

import pytest

from samples.hang import command, running
from tests.support import first, report, triage
from triage.model.snapshot import LONG_WAIT


@pytest.mark.parametrize("name", ["task-cycle", "lock-order"])
def test_two_saved_captures_of_a_deadlock_are_that_deadlock(tmp_path, name):
    files = [tmp_path / "a.json", tmp_path / "b.json"]
    with running(command(name)) as process:
        for salt, file in enumerate(files):
            triage(
                "attach", process.pid, "-o", file, env={**os.environ, "PYTHONHASHSEED": str(salt)}
            )
    assert first(report(*files)) == first(report(files[0])) == (name, "proven")


def test_a_saved_capture_and_a_dump_of_one_process_are_joined(tmp_path):
    with running(command("lock-order")) as process:
        triage("attach", process.pid, "-o", tmp_path / "capture.json")
        gdb = ["gdb", "-nx", "-batch", "-p", str(process.pid), "-ex", "thread apply all bt"]
        (tmp_path / "dump.txt").write_bytes(subprocess.run(gdb, capture_output=True).stdout)
    found = report(tmp_path / "capture.json", tmp_path / "dump.txt")
    assert (len(found["processes"]), first(found)) == (1, ("lock-order", "proven"))


@pytest.mark.parametrize("name", ["spin-lock-guard", "python-producer", "slow-holder"])
def test_job_says_what_attach_does(tmp_path, name):
    with running([*command(name), str(tmp_path)], LONG_WAIT) as process:
        by_attach = report("attach", process.pid)
        by_job = report("job", "--via", "env", "--match", f"{tmp_path}$")
    for key in ("verdict", "summary"):
        assert by_job[key] == by_attach[key]


@pytest.mark.parametrize("name", ["lock-sites", "task-cycle"])
def test_a_redacted_report_has_no_locks_address(name):
    with running(command(name)) as process:
        plain = report("attach", process.pid)
        redacted = triage("attach", process.pid, "--redact", "--format", "json").stdout
    waits = [thread["awaits"] for thread in plain["processes"][0]["threads"] if thread["awaits"]]
    addresses = [int(wait["key"].rpartition(":")[2], 16) for wait in waits]
    addresses += [resource["address"] for resource in plain["resources"] if resource["address"]]
    assert addresses
    assert [each for each in addresses if f"{each:x}" in redacted or str(each) in redacted] == []
