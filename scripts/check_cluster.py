"""Tries `triage job` across machines, each a network, PID and host-name namespace made here.

python -m scripts.check_cluster      # as root; needs iproute2, clustershell and Open MPI

Three nodes run the ranks of an MPI job. A fourth never answers.
"""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from samples.hang import command, running
from tests.support import first, report, triage
from triage.capture.linux import procfs

NODES, SILENT = ["node1", "node2", "node3"], "node4"
# The launchers call this as they would ssh: options, a node's name, and a shell command.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
node=$1; shift
[ -e {folder}/$node ] || exec sleep 600
exec nsenter --target "$(cat {folder}/$node)" --net --pid --mount --uts sh -c "$*"
"""


def ip(pid, *lines):
    enter = ["nsenter", "--target", str(pid), "--net"]
    subprocess.run([*enter, "ip", "-batch", "-"], input="\n".join(lines), text=True, check=True)


def start_node(number, folder, started):
    own = ["unshare", "--net", "--pid", "--uts", "--mount-proc", "--fork", "--kill-child"]
    script = f"hostname node{number}; echo ready; exec sleep 3600"
    outer = started.enter_context(running([*own, "sh", "-c", script], settle=0))
    (init,) = procfs.children(outer.pid)
    (folder / f"node{number}").write_text(str(init))
    link = f"link add port{number} type veth peer name eth0 netns {init}"
    ip(os.getpid(), link, f"link set port{number} master switch up")
    ip(init, f"addr add 10.0.0.{number}/24 dev eth0", "link set eth0 up", "link set lo up")


def check(name, passed, detail):
    print("ok  " if passed else "FAIL", name, "" if passed else detail, flush=True)
    return passed


def check_job(name, via, warning=None):
    found = report("job", "--via", shlex.join(via), "--match", "collectives", "--timeout", "20")
    ranks = [
        (each["host"], each["rank"]) for each in found["processes"] if each["rank"] is not None
    ]
    is_whole = ranks == [(node, rank) for rank, node in enumerate(NODES)]
    is_right = first(found) == ("collective-mismatch", "likely")
    is_told = warning in " ".join(found["warnings"]) if warning else not found["warnings"]
    return check(name, is_whole and is_right and is_told, (ranks, first(found), found["warnings"]))


def main(folder, started):
    ip(os.getpid(), "link set lo up", "link add switch type bridge")
    ip(os.getpid(), "addr add 10.0.0.254/24 dev switch", "link set switch up")
    names = "".join(f"10.0.0.{number} node{number}\n" for number in range(1, 5))
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + names)
    subprocess.run(["mount", "--bind", folder / "hosts", "/etc/hosts"], check=True)
    for number in range(1, len(NODES) + 1):
        start_node(number, folder, started)
    (shell := folder / "remote").write_text(REMOTE_SHELL.format(folder=folder))
    shell.chmod(0o755)

    def mpirun(*nodes):
        tuning = {"plm_rsh_agent": shell, "plm_rsh_no_tree_spawn": 1, "btl": "self,tcp"}
        tuning |= {"mpi_yield_when_idle": 1}
        options = [word for key, value in tuning.items() for word in ("--mca", key, str(value))]
        return ["mpirun", "--allow-run-as-root", *options, "--pernode", "--host", ",".join(nodes)]

    def clush(*nodes):
        return ["clush", "-O", f"ssh_path={shell}", "-w", ",".join(nodes)]

    *_, program, mode = command("collective-mismatch")
    started.enter_context(running([*mpirun(*NODES), program, mode], settle=3))
    answered = "node1, node2 and node3 answered"
    passed = [
        check_job("mpirun", mpirun(*NODES)),
        check_job("clush", clush(*NODES)),
        check_job("clush, with a node that never answers", clush(*NODES, SILENT), answered),
    ]
    via = shlex.join(mpirun(*NODES, SILENT))
    done = triage("job", "--via", via, "--match", "collectives", "--timeout", "10")
    is_told = done.returncode == 2 and "mpirun starts nothing" in done.stderr
    return all([*passed, check("mpirun, with a node that never answers", is_told, done)])


if __name__ == "__main__":
    if "inside" not in sys.argv:  # so that this machine's own network and files stay as they are
        itself = [sys.executable, "-m", "scripts.check_cluster", "inside"]
        os.execvp("unshare", ["unshare", "--net", "--mount", *itself])
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        sys.exit(not main(Path(scratch), stack))
