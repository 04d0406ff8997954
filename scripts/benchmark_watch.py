"""`triage watch` beside healthy services under traffic: its reports, its CPU and its memory.

python -m scripts.benchmark_watch [SECONDS]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from samples.hang import running
from samples.services import command
from scripts.benchmark import TRIAGE, row
from triage.capture.linux import procfs

SCENES = ("gunicorn_processes", "gunicorn_greenlets", "uvicorn_threads")
WARM_UP = 60  # seconds, in which it loads and learns where the idle threads wait


def usage(pid):
    """Seconds of CPU, with its debuggers', and megabytes."""
    fields = procfs.text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return seconds, int(fields[21]) * os.sysconf("SC_PAGESIZE") / 1e6


def main(seconds):
    with contextlib.ExitStack() as stack:
        folder, watches = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        for scene in SCENES:
            options = {"env": {**os.environ, "MYSQL_PORT": "0"}, "stderr": subprocess.DEVNULL}
            service = stack.enter_context(running(command("servers", scene, True), **options))
            watches[scene] = subprocess.Popen([TRIAGE, "watch", str(service.pid), "--dir", folder])
            stack.callback(watches[scene].terminate)
        time.sleep(WARM_UP)
        before = {scene: usage(watch.pid) for scene, watch in watches.items()}
        time.sleep(seconds)
        for scene, watch in watches.items():
            assert watch.poll() is None, scene
            (cpu, memory), (cpu_before, memory_before) = usage(watch.pid), before[scene]
            row(f"watch, {scene}: CPU, the clock", cpu - cpu_before, seconds, "s", 0.01)
            row(f"watch, {scene}: memory, at first", memory, memory_before, "MB", 1.1)
        print("Reports:", [path.name for path in folder.iterdir()] or "none")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 120)
