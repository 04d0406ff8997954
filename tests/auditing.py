"""Runs a command under the audit, in this process, and builds the programs to run."""

import os
import subprocess
import zlib
from typing import NamedTuple

from samples.hang import compiled
from tests.support import DATA
from triage import catalogue
from triage.audit.preload import Audit, Audits
from triage.model.diagnosis import Diagnosis

SCENES = DATA / "audit"
NATIVE_HAZARDS = {
    "plain": "lock-order",
    "ajar": "lock-order",
    "early": "lock-order",
    "abreast": "lock-order",
    "producers": "lock-order",
    "retaken": "lock-order",
    "dining": "lock-order",
    "forked": "lock-order",
    "veteran": "lock-order",
    "reread": "rwlock-reentry",
    "joined": "join-under-lock",
    "signalled": "signal-reentry",
    "flagged": "static-init-cycle",
    "loading": "loader-lock",
}
PYTHON_HAZARDS = {
    "plain": "python-lock",
    "overtaking": "python-lock",
    "forked": "python-lock",
    "finalised": "python-lock",
    "joined": "join-under-lock",
    "awaited": "join-under-lock",
    "signalled": "signal-reentry",
    "bus": "gil-lock-order",
    "closing": "gil-held-wait",
    "listing": "loader-lock",
    "lazy": "static-init-cycle",
}


class Audited(NamedTuple):
    done: subprocess.CompletedProcess
    diagnosis: Diagnosis | None
    said: list[str]

    @property
    def hazards(self):
        """Each finding's scene, by the name of the function where it waits, and its rule."""
        assert self.done.returncode == 0, self.done.stderr
        found = []
        for finding in self.diagnosis.findings if self.diagnosis else ():
            frames = self.diagnosis.thread(finding.threads[0]).frames
            own = (f for f in frames if "data/audit" in (f.file or ""))
            name = next(own).function.rpartition(".")[2]
            found.append((name.partition("_")[0], finding.rule))
        return sorted(found)


def audited(*command, adjust=lambda environment: environment, **options):
    said = []
    with Audit(Audits(locks=True, gil=False), None) as audit:
        environment = adjust(audit.environment(os.environ))
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=100, **options
        )
        return Audited(done, audit.diagnosis(catalogue.load(), said.append), said)


def with_shim(*libraries):
    return lambda environment: {**environment, "LD_PRELOAD": " ".join(map(str, libraries))}


def built(name, *flags, output=None):
    compiler = "g++" if name.endswith(".cpp") else "gcc"
    header = f"-DHEADER={zlib.crc32((SCENES / 'scenes.h').read_bytes())}"  # for the cache
    return compiled(SCENES / name, [compiler, "-O1", "-g", "-pthread", header, *flags], output)


def library(name, output=None):
    return built(name, "-shared", "-fPIC", output=output)


def native_scenes():
    return built("scenes.c", "-rdynamic"), library("plugin.c")


def python_scenes(python):
    return python, SCENES / "scenes.py", library("native.c")


def observer():
    beside = library("plugin.c", "libbeside.so")
    return built("unchanged.cpp", f"-Wl,-rpath,{beside.parent}", "-Wl,--enable-new-dtags")
