import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from samples.hang import DUMPS, compiled, running
from triage import analyze, catalogue
from triage.capture.linux import procfs
from triage.model.snapshot import LONG_WAIT
from triage.pipeline.diagnose import diagnose
from triage.saved.json import load_saved

ROOT = Path(__file__).parents[1]
DATA = Path(__file__).parent / "data"
TRIAGE = [sys.executable, "-m", "triage"]

# It may still read the checkout, wherever that is.
NOBODY = [
    "setpriv",
    "--reuid=65534",
    "--regid=65534",
    "--clear-groups",
    "--inh-caps=+dac_read_search",
    "--ambient-caps=+dac_read_search",
]
# Python that leaves a daemon thread deadlocked on a native mutex.
RELOCKS = (
    "import ctypes, threading, time; mutex = ctypes.create_string_buffer(64); "
    "lock = ctypes.CDLL(None).pthread_mutex_lock; "
    "threading.Thread(target=lambda: (lock(mutex), lock(mutex)), daemon=True).start(); "
)


def sleeps_until(pattern):
    """Python that ends a second after a file matches, however long the report takes to come."""
    wait = f"while not glob.glob({str(pattern)!r}): time.sleep(0.1)"
    return f"import glob, time; exec({wait!r}); time.sleep(1)"


def patched(patch):
    """The command, with a fault or another platform put in its way."""
    return [sys.executable, "-c", f"{patch}\nfrom triage.cli import main\nmain()"]


def triage(*arguments, prefix=(), base=TRIAGE, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options = {"capture_output": True, "text": True, "timeout": 120, **options}
    done = subprocess.run([*prefix, *base, *map(str, arguments)], **options)
    assert "Traceback" not in str(done.stderr) and "Internal error" not in str(done.stderr), (
        done.stderr
    )
    return done


def report(*arguments, **options):
    done = triage(*arguments, "--format", "json", **options)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, **options):
    """The one line that a failed run prints."""
    done = triage(*arguments, **options)
    assert done.returncode == 2, done
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def opening(found):
    return (found["findings"] + found["leads"])[0]


def first(found):
    return opening(found)["rule"], opening(found)["confidence"]


def opening_rules(commands, folder):
    """The programs settle side by side."""
    with contextlib.ExitStack() as stack:
        started = {
            name: stack.enter_context(running(each, 0, cwd=folder, stderr=subprocess.DEVNULL))
            for name, each in commands.items()
        }
        time.sleep(LONG_WAIT + 0.3)
        found = {name: report("attach", each.pid) for name, each in started.items()}
    return {
        name: (each["verdict"], next((c["rule"] for c in each["findings"] + each["leads"]), None))
        for name, each in found.items()
    }


def said(diagnosis):
    """The verdict, and the rule and confidence that the report opens with."""
    claims = [(each.rule, each.confidence) for each in (*diagnosis.findings, *diagnosis.leads)]
    return diagnosis.verdict, *next(iter(claims), ())


def sample_snapshot(name):
    """From the sample's saved attach if it has one, and otherwise from its gdb dump."""
    saved = DUMPS / f"{name}.attach.json"
    if saved.exists():
        return load_saved(saved.read_text(), name).snapshot()
    return analyze(dump(f"{name}.gdb")).snapshot()


def diagnosed(snapshot):
    return diagnose(snapshot, catalogue.load())


def blamed_frames(found):
    refs = opening(found)["threads"]
    return [
        f for r in refs for f in found["processes"][r["process"]]["threads"][r["thread"]]["frames"]
    ]


def dump(name):
    return (DUMPS / f"{name}.txt").read_text()


def gdb_dump(*stacks):
    """A whole gdb dump from stacks written as `inner < outer`; the first is the main thread's."""
    blocks = []
    for number, stack in enumerate(stacks, 1):
        names = [*stack.split(" < "), *(["start_thread"] if number > 1 else [])]
        lines = [
            f'Thread {number} (Thread {0x7F0000000000 + number * 4096:#x} (LWP {100 + number}) "app"):'
        ]
        for index, name in enumerate(names):
            call, _, offset = name.partition(" +")
            address = (
                0x555500000000 + sum(map(ord, call.partition(" (")[0])) * 4096 + int(offset or 0)
            )
            lines.append(
                f"#{index}  {address:#018x} in {call if '(' in call else call + ' ()'} from /opt/app"
            )
        blocks.append("\n".join(lines))
    return "\n\n".join(reversed(blocks)) + "\n"


def program(name, *flags):
    return str(compiled(DATA / name, ["gcc", "-O1", "-pthread", *flags]))


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def is_gone(pid):
    return procfs.status(pid).get("State", "Z")[0] == "Z"
