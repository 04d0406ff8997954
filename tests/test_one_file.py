"""The one file, in a root that has glibc 2.17 and nothing else."""

import json
import os
import shutil
import subprocess

import pytest

from samples.hang import DUMPS, command, running
from samples.record_jobs import JOBS
from tests import runtimes
from tests.auditing import SCENES
from tests.cores import core_of
from tests.support import ROOT, first, report, triage

GLIBC = ("ld-linux-x86-64.so.2", "libc.so.6", "libdl.so.2", "libm.so.6", "libpthread.so.0")
GLIBC += ("librt.so.1", "libutil.so.1")


@pytest.mark.root
def test_the_one_file(tmp_path):
    subprocess.run([ROOT / "scripts/build-binary", root := tmp_path / "root"], check=True)
    assert (root / "triage").stat().st_size < 40_000_000
    for folder in ("lib64", "proc", "tmp", "dev"):
        (root / folder).mkdir()
    for name in GLIBC:
        shutil.copy(runtimes.libraries("2.17") / name, root / "lib64")
    shutil.copytree(JOBS / "uneven", root / "job")
    shutil.copy(DUMPS / "lock-order.lldb.txt", root / "dump")
    mounts = 'mount --rbind /proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'
    inside = {"base": ["unshare", "--mount", "sh", "-c", mounts, root, "/triage"]}

    for name in ("lock-order", "python-lock"):
        with running([*command(name), str(tmp_path)]) as hung:
            assert first(report("attach", hung.pid, "-o", "/r.html", **inside)) == (name, "proven")
            assert name in (root / "r.html").read_text()
    with running([*command("lock-order"), str(tmp_path)]) as hung:
        assert triage("watch", hung.pid, "--once", "--dir", "/tmp", **inside).returncode == 1
        core_of(hung, root)
        assert first(report("core", f"/core.{hung.pid}", **inside))[0] == "lock-order"
        node = "--via", "env", "--match", f"lock_order 3 {tmp_path}$"
        assert first(report("job", *node, base=[root / "triage"]))[0] == "lock-order"
        assert first(report("job", *node, "--node-triage", root / "triage"))[0] == "lock-order"
    assert first(report("/dump", **inside))[0] == "lock-order"
    assert first(report("/job", **inside))[0] == "collective-mismatch"
    assert triage("doctor", **inside).returncode == 0
    assert [path.suffix for path in sorted(root.glob("tmp/*lock-order*"))] == [".html", ".json"]
    assert not list(root.glob("tmp/_MEI*")), "an unpacked copy was left behind"

    environment = {"PATH": os.defpath, "LD_LIBRARY_PATH": "/opt/lib"}
    seen = triage("run", "--", "env", base=[root / "triage"], env=environment).stdout
    assert dict(line.split("=") for line in seen.splitlines()) == environment
    latent = runtimes.with_glibc(SCENES / "churn.c", "system"), "threads", 10
    audited = triage("run", "--audit-locks", "--format", "json", *latent, base=[root / "triage"])
    assert json.loads(audited.stderr)["findings"][0]["rule"] == "lock-order"
