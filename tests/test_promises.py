"""Programs written to get a false deadlock, or a false all-clear."""

import subprocess
import sys
from textwrap import dedent

import pytest

from samples.hang import command, running
from tests.support import DATA, opening_rules, program, report, triage
from triage.model.snapshot import LONG_WAIT

PRELUDE = """
import asyncio, concurrent.futures, contextlib, importlib, multiprocessing, os, queue, signal
import subprocess, threading, time
def started(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
print("ready", flush=True)
"""

# Each would end by itself, in ten minutes.
HEALTHY = {
    "a timer releases a lock that it has not taken": """
        gate = threading.Lock()
        with gate:
            threading.Timer(600, gate.release).start()
            gate.acquire()
        """,
    "an alarm ends a join": """
        lock = threading.Lock()
        def give_up(number, frame): raise TimeoutError
        def work():
            with lock: pass
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(600)
        with lock: started(work).join()
        """,
    "a reaper cancels the tasks of a cycle": """
        jobs = []
        async def move(one, other):
            jobs.append(asyncio.current_task())
            async with one:
                await asyncio.sleep(0.1)
                async with other: pass
        async def reap():
            await asyncio.sleep(600)
            for job in jobs: job.cancel()
        async def main():
            a, b, reaper = asyncio.Lock(), asyncio.Lock(), asyncio.create_task(reap())
            await asyncio.gather(move(a, b), move(b, a))
        asyncio.run(main())
        """,
    "the way to the object is hidden from a search of the code": """
        replies = queue.Queue()
        def answer():
            time.sleep(600)
            vars(importlib.import_module("__main__"))["rep" + "lies"].put(1)
        started(answer)
        replies.get()
        """,
    "a loop that looks endless is left by an exception": """
        done = threading.Event()
        def drain():
            with contextlib.suppress(EOFError):
                while True:
                    time.sleep(600)
                    raise EOFError
            done.set()
        def wait(): done.wait()
        started(drain)
        wait()
        """,
}
STUCK = {
    "a timed join is tried again under the lock that the thread needs": (
        """
        lock = threading.Lock()
        def work():
            with lock: pass
        with lock:
            worker = started(work)
            while worker.is_alive(): worker.join(0.3)
        """,
        ("stalled", "join-under-lock"),
    ),
    "a pool's only worker keeps asking for a result that is queued behind it": (
        """
        pool = concurrent.futures.ThreadPoolExecutor(1)
        def outer():
            inner = pool.submit(print)
            while True:
                with contextlib.suppress(TimeoutError): return inner.result(timeout=10)
        pool.submit(outer).result()
        """,
        ("stalled", "pool-starvation"),
    ),
    "a worker is one end marker short": (
        """
        jobs = multiprocessing.Queue()
        def work():
            while jobs.get(): pass
        workers = [multiprocessing.Process(target=work) for _ in range(2)]
        for worker in workers: worker.start()
        started(time.sleep, 600), jobs.put(None)
        for worker in workers: worker.join()
        """,
        ("inconclusive", "lost-wakeup"),
    ),
    "a pool's result is polled after its worker has died": (
        """
        result = (pool := multiprocessing.Pool(1)).apply_async(os._exit, [1])
        while not result.ready(): result.wait(0.3)
        """,
        ("stalled", "dead-worker"),
    ),
    "the only setter of an event named stop has died": (
        """
        stop = threading.Event()
        def work():
            int("x")
            stop.set()
        worker = started(work)
        stop.wait()
        """,
        ("deadlock", "dead-worker"),
    ),
    "a queue is polled after its process was killed": (
        """
        results = multiprocessing.Queue()
        child = multiprocessing.Process(target=lambda: os.kill(os.getpid(), 9))
        child.start()
        while True:
            with contextlib.suppress(queue.Empty): results.get(timeout=0.3)
        """,
        ("inconclusive", "dead-worker"),
    ),
    "a child's output is collected while its input is kept open": (
        """
        theirs, ours = os.pipe()
        subprocess.run(["cat"], stdin=theirs, capture_output=True)
        """,
        ("deadlock", "pipe-deadlock"),
    ),
}
NATIVE = {
    "fault": ("stalled", "unanswered-wait"),
    "fifo": ("stalled", "silent-peer"),
    "pipes": ("deadlock", "pipe-deadlock"),
    "pipes-and-handler": ("stalled", "pipe-deadlock"),
    "backoff": ("stalled", "lock-order"),
    "flag": ("stalled", "lost-wakeup"),
    "system-call": ("inconclusive", "unanswered-wait"),
}


def python_commands(scripts, folder):
    commands = {}
    for count, (name, script) in enumerate(scripts.items()):
        (path := folder / f"app{count}.py").write_text(PRELUDE + dedent(script))
        commands[name] = [sys.executable, path]
    return commands


def test_python_that_will_go_on_is_only_stalled(tmp_path):
    found = opening_rules(python_commands(HEALTHY, tmp_path), tmp_path)
    assert {name: each[0] for name, each in found.items()} == dict.fromkeys(HEALTHY, "stalled")


def test_python_that_is_stuck_is_not_cleared(tmp_path):
    scripts = {name: script for name, (script, _) in STUCK.items()}
    found = opening_rules(python_commands(scripts, tmp_path), tmp_path)
    assert found == {name: expected for name, (_, expected) in STUCK.items()}


def test_native_code_that_is_stuck_is_not_cleared(tmp_path):
    binary = program("stuck.c", "-g", "-fno-optimize-sibling-calls")
    assert opening_rules({mode: [binary, mode] for mode in NATIVE}, tmp_path) == NATIVE


@pytest.mark.parametrize("flags", [[], ["-s", "-O2"]], ids=["with symbols", "stripped"])
def test_a_static_musl_pool_gets_no_lead(tmp_path, flags):
    binary = tmp_path / "pool"
    subprocess.run(["musl-gcc", "-static", *flags, DATA / "idle_pool.c", "-o", binary], check=True)
    with running([binary], LONG_WAIT) as process:
        found = report("attach", process.pid)
    assert (found["findings"], found["leads"]) == ([], [])


def test_a_wait_is_watched_until_it_has_lasted_long_enough_to_be_a_stall(tmp_path):
    files = [tmp_path / f"report.{suffix}" for suffix in ("txt", "md", "html", "json")]
    with running(command("slow-holder"), 0.3) as process:
        done = triage("attach", process.pid, *(f"-o{file}" for file in files))
    assert done.returncode == 3
    words = ["STALLED (lead)", "## Stalled", '<body class="stalled">', '"verdict":"stalled"']
    assert [w for w, file in zip(words, files, strict=True) if w not in file.read_text()] == []


def test_run_leaves_a_stall_until_its_timeout():
    done = triage("run", "--timeout=4", "--", *command("slow-holder"))
    assert done.returncode == 124
    assert "still running after 4 s" in done.stderr and "STALLED (lead)" in done.stderr
