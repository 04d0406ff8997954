"""Pythons that are built, started or used otherwise than most."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from samples.hang import PROGRAMS, command, compiled, running
from tests.runtimes import musl_python, python
from tests.support import DATA, first, opening, report

PRELUDE = "import asyncio, multiprocessing, os, queue, signal, sys, threading, time\n"
READY = "print('ready', flush=True)\n"
FIRST_PROCESS = ["unshare", "--pid", "--fork", "--kill-child"]


@pytest.fixture
def attached(tmp_path):
    def attach(interpreter, script):
        (path := tmp_path / "app.py").write_text(PRELUDE + script)
        with running([interpreter, path]) as process:
            return report("attach", process.pid)

    return attach


def on(interpreter, name, healthy=False):
    with running(command(name, healthy=healthy, python=interpreter)) as process:
        return report("attach", process.pid)


@pytest.mark.parametrize("name", ["python-lock", "python-rlock", "process-locks"])
def test_locks_on_musl(name):
    assert first(on(musl_python(), name))[1] == "proven"
    assert on(musl_python(), name, healthy=True)["verdict"] != "deadlock"


def test_a_lock_that_a_live_child_has_on_musl(attached):
    found = attached(
        musl_python(),
        "lock = multiprocessing.Lock()\n"
        "def work():\n    with lock: time.sleep(600)\n"
        f"multiprocessing.Process(target=work).start(); time.sleep(0.3)\n{READY}lock.acquire()",
    )
    assert (found["verdict"], first(found)[0]) == ("stalled", "slow-holder")


def test_the_gil_on_musl():
    folder = Path(musl_python()).parent
    compiler = ["musl-gcc", "-shared", "-fPIC", f"-I{folder}", f"-I{folder}/Include"]
    module = compiled(DATA / "gil_mutex_module.c", compiler, "gil_mutex_module.so")
    with running([musl_python(), "-c", "import gil_mutex_module"], cwd=module.parent) as process:
        assert first(report("attach", process.pid)) == ("gil-lock-order", "likely")


@pytest.mark.root
@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_the_gils_holder_in_a_containers_first_process(version):
    busy = "import threading\ndef spin():\n    while True: sum(range(10**9))\n"
    busy += f"{READY}threading.Thread(target=spin).start(); spin()"
    with running([*FIRST_PROCESS, python(version), DATA / "gil_mutex.py"]) as process:
        assert first(report("attach", process.pid)) == ("gil-lock-order", "proven")
    with running([*FIRST_PROCESS, python(version), "-c", busy]) as process:
        assert report("attach", process.pid)["verdict"] != "deadlock"


def test_source_with_newer_syntax_counts_for_neither_side(attached):
    script = f"type Names = list[str]\ngate = threading.Event()\n{READY}gate.wait()"
    assert attached(python("3.13"), script)["verdict"] != "deadlock"


def test_a_stale_stack_slot_is_no_reference(attached):
    script = """
pending = {}
def register(key, reply):
    pending[key] = reply
    return reply
def answer():
    time.sleep(600)
    pending[1].put("done")
def ask():
    reply = register(1, queue.SimpleQueue())
    reply.get()
threading.Thread(target=answer).start()
"""
    assert attached(python("3.14"), f"{script}{READY}ask()")["verdict"] != "deadlock"


def test_a_queue_is_reached_through_a_frozendict(attached):
    script = """
stages = frozendict(loaded=queue.Queue())
def work():
    time.sleep(600)
    stages["loaded"].put("rows")
threading.Thread(target=work).start()
"""
    found = attached(python("3.15"), f"{script}{READY}stages['loaded'].get()")
    assert first(found)[0] == "unanswered-wait"


def test_a_module_of_the_programs_may_have_a_standard_name(attached, tmp_path):
    (tmp_path / "chunk.py").write_text(
        "import queue\nloaded = queue.Queue()\ndef finish(): loaded.put('rows')"
    )
    script = "import chunk\ndef work(): time.sleep(600); chunk.finish()\n"
    script += f"threading.Thread(target=work).start()\n{READY}chunk.loaded.get()"
    assert first(attached(python("3.13"), script))[0] == "unanswered-wait"


def test_a_loop_whose_methods_were_replaced(attached):
    """nest_asyncio does this."""
    script = """
def run_until_complete(self, coroutine):
    future = asyncio.ensure_future(coroutine, loop=self)
    self._thread_id = threading.get_ident()
    asyncio._set_running_loop(self)
    while not future.done(): self._run_once()
async def move(one, other):
    async with one:
        await asyncio.sleep(0.1)
        async with other: pass
async def main():
    a, b = asyncio.Lock(), asyncio.Lock()
    await asyncio.gather(move(a, b), move(b, a))
asyncio.SelectorEventLoop.run_until_complete = run_until_complete
"""
    found = attached(
        sys.executable, f"{script}{READY}asyncio.new_event_loop().run_until_complete(main())"
    )
    assert first(found) == ("task-cycle", "proven")


def test_tasks_before_3_10_6():
    assert first(on(python("3.10.4"), "task-cycle")) == ("task-cycle", "proven")


def test_a_ring_of_more_tasks_than_are_usually_shown(attached):
    script = """
async def move(one, other):
    async with one:
        await asyncio.sleep(0.1)
        async with other: pass
async def main():
    locks = [asyncio.Lock() for _ in range(300)]
    await asyncio.gather(*(move(locks[i - 1], locks[i]) for i in range(300)))
"""
    found = attached(sys.executable, f"{script}{READY}asyncio.run(main())")
    assert (first(found)[0], len(opening(found)["threads"])) == ("task-cycle", 300)


def test_with_blocks_under_a_tracer_of_opcodes(attached):
    script = f"""
import runpy
def tracer(frame, event, argument):
    frame.f_trace_opcodes = True
    return tracer
threading.settrace(tracer)
sys.settrace(tracer)
sys.argv[1:] = ["Lock"]
runpy.run_path("{PROGRAMS}/python_lock.py", run_name="__main__")
"""
    assert first(attached(python("3.14"), script)) == ("python-lock", "proven")


def test_signal_handlers_in_a_binary_with_an_added_segment(attached):
    original = Path(python("3.13")).resolve()
    patched = shutil.copy(original, original.with_name("python-with-longer-rpath"))
    longer = f"{original.parents[1]}/lib:/{'x' * 4000}"
    subprocess.run(["patchelf", "--set-rpath", longer, patched], check=True)
    script = "requests = queue.Queue()\n"
    script += f"signal.signal(signal.SIGINT, lambda *_: requests.put(1))\n{READY}requests.get()"
    assert attached(patched, script)["verdict"] != "deadlock"


def test_the_death_of_a_pools_first_worker_is_seen(attached):
    script = """
def work(item):
    time.sleep(0.2)
    if multiprocessing.current_process().name.endswith("-1"): os.kill(os.getpid(), 9)
pool = multiprocessing.Pool(3)
"""
    found = attached(sys.executable, f"{script}{READY}pool.map(work, range(3), chunksize=1)")
    assert "replaced a worker that died" in str(opening(found))
