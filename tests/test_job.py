import random
import shlex
import socket
import subprocess
import sys

import pytest

from samples.hang import MPIRUN, command, running
from tests.support import first, refusal, report
from triage.cluster import envelope


@pytest.mark.parametrize("name", ["collective-mismatch", "collective-straggler"])
def test_a_real_mpi_job(tmp_path, name):
    via = shlex.join([*MPIRUN, "--tag-output", "-n", "2"])
    with running([*command(name), str(tmp_path)]):
        found = report("job", "--via", via, "--match", f"collectives .*{tmp_path}$")
    assert found["verdict"] == "deadlock"
    assert name in [finding["rule"] for finding in found["findings"]]
    assert found["processes"][found["findings"][0]["threads"][0]["process"]]["rank"] == 1
    assert [process["rank"] for process in found["processes"]] == [0, 1, 2, None]


@pytest.mark.root
def test_a_node_that_times_out_is_named_and_the_rest_is_diagnosed(tmp_path):
    # The second "node" has its own name, and only its greeting gets through.
    slow = """unshare --uts sh -c 'hostname node7; "$@" | head -n 1; sleep 600' - "$@" """
    (launcher := tmp_path / "launch").write_text(f'"$@" | sed "s/^/node1: /" &\n{slow}\n')
    with running([*command("lock-order"), str(tmp_path)]):
        found = report(
            "job",
            "--via",
            f"sh {launcher}",
            "--match",
            f"lock_order 3 {tmp_path}$",
            "--timeout",
            "12",
        )
    assert first(found) == ("lock-order", "proven")
    assert found["warnings"][0] == "Node node7 was not captured: did not finish within 12 s."


def test_a_node_that_never_answers_leaves_no_all_clear(tmp_path):
    with running([*command("crash", healthy=True)[:-1], str(tmp_path), "healthy"]):
        finding = "--match", f"crash .*{tmp_path} healthy$"
        whole = report("job", "--via", "env", *finding)
        never_ends = """sh -c '"$@"; exec sleep 600' -"""
        partial = report("job", "--via", never_ends, *finding, "--timeout", "12")
    assert (whole["verdict"], partial["verdict"]) == ("no-deadlock", "inconclusive")
    assert f"{socket.gethostname()} answered" in partial["warnings"][0]


def test_launchers_that_fail():
    assert "Cannot run the launcher" in refusal("job", "--via", "no-such-launcher", "--match", "x")
    assert "said: no nodes" in refusal(
        "job", "--via", "sh -c 'echo no nodes >&2; exit 1'", "--match", "x"
    )
    assert f"Node {socket.gethostname()} was not captured: no process matches" in refusal(
        "job", "--via", "env", "--match", "^nothing$"
    )


@pytest.mark.parametrize("flags", [[], ["--tag-output"]])
def test_large_messages_get_through_mpirun(flags):
    sender = (
        "import os, random; from triage.cluster.envelope import send; "
        "rank = os.environ['OMPI_COMM_WORLD_RANK']; "
        "send(rank * 13, random.Random(rank).randbytes(1 << 20))"
    )
    launch = [*MPIRUN, *flags, "-n", "3", sys.executable, "-c", sender]
    done = subprocess.run(launch, capture_output=True, text=True, check=True)
    collector = envelope.Collector()
    lines = (done.stdout + done.stderr).splitlines()
    received = {message for line in lines for message in collector.feed(line)}
    assert len(received & {random.Random(rank).randbytes(1 << 20) for rank in "012"}) == 3


def test_messages_survive_interleaving_and_prefixes():
    chance = random.Random(1)
    messages = {name: chance.randbytes(9000) for name in "abc"}
    lines = [
        f"[1,0]<stdout>: {line}"
        for name, data in messages.items()
        for line in envelope.lines(name, data)
    ]
    lines += ["noise", lines[0][:200] + "AAAA" + lines[0][204:]]
    chance.shuffle(lines)
    collector = envelope.Collector()
    assert {message for line in lines for message in collector.feed(line)} == set(messages.values())
