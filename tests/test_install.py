"""Installed outside the checkout, it finds its grammars, catalogue and templates."""

import os
import shutil
import subprocess
import sys
import sysconfig

import pytest

from samples.hang import DUMPS
from tests.support import ROOT


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed(tmp_path, source):
    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    shutil.copytree(ROOT, tmp_path / "copy", ignore=shutil.ignore_patterns(".*", "__pycache__"))
    pip = [sys.executable, "-m", "pip"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "./copy")
        (target,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", "copy")
        run("git", "-C", "copy", "add", ".")
        run(
            "git",
            "-C",
            "copy",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@localhost",
            "commit",
            "-m",
            "Copy",
        )
        target = f"git+{(tmp_path / 'copy').as_uri()}"
    run(*pip, "install", "--no-deps", "--target", "site", target)
    shutil.rmtree(tmp_path / "copy")

    # -S keeps the checkout's own editable install out of reach.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    done = subprocess.run(
        [sys.executable, "-S", tmp_path / "site/bin/triage", DUMPS / "lock-order.gdb.txt", "-o", "r.html"],
        cwd=tmp_path, env={"PYTHONPATH": path, "XDG_CACHE_HOME": str(tmp_path)}, capture_output=True, text=True,
    )  # fmt: skip
    assert (done.returncode, done.stderr) == (1, "")
    assert "lock-order" in (tmp_path / "r.html").read_text()
    assert (tmp_path / "site/triage/audit/shim/start.c").exists()
