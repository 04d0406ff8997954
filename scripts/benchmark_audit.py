"""What `--audit-locks` costs, beside ThreadSanitizer and Helgrind. Needs valgrind and redis.

python -m scripts.benchmark_audit [--workload COMMAND]...

`in the program` is the CPU time of the command's own processes. `in all` adds triage's start and
its analysis afterwards.
"""

import argparse
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from samples.hang import compiled
from scripts.benchmark import HERE, TRIAGE, once, row
from triage.audit.preload import Audit, Audits

ROUNDS = 3
AUDITED = [TRIAGE, "run", "--audit-locks", "--"]
PYTHON_LOOP = (
    "import threading\nlock = threading.Lock()\nfor _ in range(10**7):\n    with lock: pass"
)


def seconds(command, environment=None):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(list(map(str, command)), env=environment, capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def with_shim(measure, command):
    with Audit(Audits(locks=True, gil=False), None) as audit:
        return measure(command, audit.environment(os.environ))


def compare(name, command, limit):
    runs = [
        (seconds(command), with_shim(seconds, command), seconds([*AUDITED, *command]))
        for _ in range(ROUNDS)
    ]
    plain, in_program, in_all = map(min, zip(*runs, strict=True))
    row(f"{name}: in the program", in_program, plain, "s", limit)
    row(f"{name}: in all", in_all, plain, "s", limit)
    return plain


def loops():
    source, flags = HERE / "lock_loops.cpp", ["g++", "-std=c++17", "-O2", "-pthread"]
    plain, sanitized = compiled(source, flags), compiled(source, [*flags, "-fsanitize=thread"])
    for kind, limit, count in (("bare", 2, 200_000_000), ("fresh", 5, 50_000_000)):
        base = compare(f"{kind} loop", [plain, kind, count], limit)
        peers = {
            # Its shadow memory cannot live with the widest address randomisation.
            "ThreadSanitizer": (["setarch", "-R", sanitized], 20),
            "Helgrind": (["valgrind", "--tool=helgrind", plain], 200),
        }
        for peer, (command, fewer) in peers.items():
            print(f"  {peer}: {seconds([*command, kind, count // fewer]) * fewer / base:.0f}x")
        shorter, longer = (with_shim(megabytes, [plain, kind, n]) for n in (count // 10, count))
        row(f"{kind} loop: memory, against a tenth of the run", longer, shorter, "MB", 1.1)
    compare("bare loop in Python", [sys.executable, "-c", PYTHON_LOOP], 2)


def megabytes(command, environment):
    return once(["env", *(f"{name}={value}" for name, value in environment.items()), *command])[1]


def redis_seconds(environment=None):
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        options = ["--port", "0", "--unixsocket", socket, "--dir", folder, "--appendonly", "yes"]
        lazy = ["--lazyfree-lazy-user-del", "yes"]
        with subprocess.Popen(
            ["redis-server", *options, *lazy], env=environment, stdout=subprocess.DEVNULL
        ) as server:
            while not socket.exists():
                time.sleep(0.01)
            seconds(["redis-benchmark", "-s", socket, "-n", 100_000, "-t", "set,get,lpush", "-q"])
            server.terminate()
            usage = os.wait4(server.pid, 0)[2]
        return usage.ru_utime + usage.ru_stime


def redis():
    runs = [
        (redis_seconds(), with_shim(lambda _, env: redis_seconds(env), ())) for _ in range(ROUNDS)
    ]
    plain, audited = map(min, zip(*runs, strict=True))
    row("Redis under load: in the program", audited, plain, "s", 1.4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workload", action="append", default=[], help="a command to audit")
    workloads = parser.parse_args().workload
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"{'':52}{'audited':>9}{'plain':>9}")
    loops()
    redis()
    for workload in workloads:
        words = shlex.split(workload)
        compare(Path(words[-1]).name, words, 1.4)
