"""Captures samples/dumps again.

python -m samples.recapture [NAME]...     # FREE_THREADED_PYTHON names a python3.14t
                                          # and TORCH_PYTHON one with PyTorch
"""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pybind11

from samples.hang import DUMPS, PROGRAMS, SAMPLES, command, running
from triage.cache import cache_folder

GDB = "gdb -nx -q -batch -iex 'set auto-load off'"
BIN = Path(sys.executable).parent
TOOLS = {
    "gdb": f"{GDB} -p PID -ex 'thread apply all bt'",
    "gdb-full": f"{GDB} -p PID -ex 'thread apply all bt full'",
    "gdb-threads": f"{GDB} -p PID -ex 'info threads'",
    "gdb-wrapped": f"{GDB} -p PID -ex 'set width 80' -ex 'thread apply all bt'",
    "gdb-mi": (
        'sh -c "(echo -thread-info; for n in 1 2 3 4 5 6; do echo -thread-select $n; echo '
        '-stack-list-frames; done) | gdb -nx -q -i=mi -p PID"'
    ),
    "lldb": "lldb --no-lldbinit --batch -p PID -o 'bt all' -o detach",
    "eu-stack": "eu-stack -m -s -i -p PID",
    "py-spy": f"{BIN}/py-spy dump --pid PID",
    "py-spy-native": f"{BIN}/py-spy dump --native --pid PID",
    "pystack": f"{BIN}/pystack remote --no-color --native-all PID",
}
# Every sample is captured with gdb, and these with more.
MORE = {
    "lock-order": "gdb-full gdb-threads gdb-wrapped gdb-mi lldb eu-stack",
    "gil-held-wait": "lldb eu-stack pystack py-spy py-spy-native",
    "mutex-reentry": "lldb",
    "static-init-recursion": "lldb",
    "signal-reentry": "lldb",
}
# No dump can show these, so their rules' output is tested on a saved `triage attach`.
SAVED = [
    "busy-loop", "collective-mismatch", "database-lock", "dead-owner", "fork-orphan",
    "gil-held-blocking", "leaked-lock", "loop-blocked", "loop-stalled", "pipe-deadlock",
    "python-lock", "queue-cycle", "silent-peer", "slow-holder", "socket-deadlock", "stuck-request",
    "task-cycle", "group-order", "rendezvous-incomplete",
]  # fmt: skip


def scrubbed(text, python):
    prefix = subprocess.check_output(
        [python, "-c", "import sys; print(sys.base_prefix)"], text=True
    ).strip()
    text = re.sub(re.escape(str(cache_folder())) + r"/samples/\w+", "/opt/samples/bin", text)
    text = re.sub(rf"{tempfile.gettempdir()}/tmp\w+", "/srv/data", text)
    text = re.sub(r"/[\w/.-]*/(Python-3|python-3|python-split-3)", r"/build/\1", text)
    places = {
        pybind11.get_include(): "/opt/include",
        PROGRAMS: "/opt/samples",
        sys.prefix: "/opt/venv",
        Path(python).parents[1]: "/opt/venv",
    }
    for path, alias in {**places, prefix: "/opt/python", Path.home(): "/home/user"}.items():
        text = text.replace(str(path), alias) if str(path) != "/usr" else text
    return re.sub(rf"\b{re.escape(socket.gethostname())}\b", "host", text)


def output_of(arguments):
    environment = {"PATH": os.environ["PATH"], "DEBUGINFOD_URLS": "", "LANG": "C.UTF-8"}
    return subprocess.run(
        arguments, capture_output=True, text=True, errors="replace", env=environment, timeout=30
    ).stdout


def save_attach(name, python):
    """Only the capture is kept, so that the tests analyse it afresh."""
    with running(
        command(name, python=python), settle=3, env={"PATH": os.environ["PATH"]}
    ) as process:
        report = json.loads(
            output_of([BIN / "triage", "attach", str(process.pid), "--format", "json"])
        )
    for each in report["processes"]:
        each["command"] = None
    saved = json.dumps({key: report[key] for key in ("schema", "revision", "verdict", "processes")})
    (DUMPS / f"{name}.attach.json").write_text(scrubbed(saved, python) + "\n")


def capture(name):
    sample = SAMPLES[name]
    python = os.environ["FREE_THREADED_PYTHON"] if sample.free_threaded else sys.executable
    python = os.environ["TORCH_PYTHON"] if sample.file == "training.py" else python
    if name in SAVED:
        save_attach(name, python)
        return
    if sample.crashes:
        run = [
            *shlex.split(GDB),
            "-ex",
            "run",
            "-ex",
            "thread apply all bt",
            "--args",
            *command(name),
        ]
        (DUMPS / f"{name}.gdb.txt").write_text(scrubbed(output_of(run), python))
        return
    for healthy in (False, True):
        with running(
            command(name, healthy=healthy, python=python), env={"PATH": os.environ["PATH"]}
        ) as process:
            for tool in ["gdb", *([] if healthy else MORE.get(name, "").split())]:
                text = output_of(shlex.split(TOOLS[tool].replace("PID", str(process.pid))))
                (DUMPS / f"{name}{'.healthy' * healthy}.{tool}.txt").write_text(
                    scrubbed(text, python)
                )


if __name__ == "__main__":
    for each in sys.argv[1:] or [
        name for name, sample in SAMPLES.items() if sample.dump or name in SAVED
    ]:
        capture(each)
