"""What tells a Python hang from its look-alike."""

import contextlib
import re
import sys
import time
from textwrap import dedent

import pytest

from samples.hang import running
from tests.support import patched, report
from triage.model.snapshot import LONG_WAIT

PRELUDE = """
import asyncio, functools, multiprocessing, queue, signal, threading, time, weakref
from concurrent.futures import Future, ThreadPoolExecutor
def started(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
print("ready", flush=True)
"""
HEALTHY = ("no-deadlock", None)

# `{a || b}` is a in the hang and b in its near miss. Each has what the two must get.
SCRIPTS = {
    "a timer reaches only the methods that it names": (
        """
        class Job:
            def __init__(self): self.done, self.seen = Future(), 0
            def run(self): self.done.set_result(1)
            def tick(self):
                while True:
                    time.sleep(0.3)
                    if self.seen: {self.seen = 0 || self.run()}
        job = Job()
        started(job.tick)
        job.done.result()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "unanswered-wait"),
    ),
    "a timer that goes round explains a wait for work, but none for room": (
        """
        items = queue.Queue(1)
        def tick():
            while True:
                time.sleep(0.3)
                if time.time() < 0: items.put(items.get(timeout=1))
        def main():
            while True: {items.put(1) || items.get()}
        started(tick)
        main()
        """,
        ("stalled", "unanswered-wait"),
        HEALTHY,
    ),
    "a joined worker is fed by a timer": (
        """
        items = queue.Queue()
        def feed(): items.put(1)
        def tick():
            while True: time.sleep(600); {pass || feed()}
        def work():
            while True: items.get()
        started(tick)
        started(work).join()
        """,
        ("inconclusive", "dead-worker"),
        HEALTHY,
    ),
    "a handler is asked what it can reach": (
        """
        done = Future()
        def on_term(number, frame): {print(number) || done.set_result(0)}
        signal.signal(signal.SIGTERM, on_term)
        done.result()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "unanswered-wait"),
    ),
    "a generator holds its lock while the loop over it runs": (
        """
        lock = threading.Lock()
        def rows():
            with lock: yield 1
        def count():
            with lock: pass
        def export():
            for row in {rows() || list(rows())}:
                count()
        export()
        time.sleep(600)
        """,
        ("deadlock", "python-lock"),
        HEALTHY,
    ),
    "a shielded future is the future itself": (
        """
        async def build(own, other):
            own.set_result(await asyncio.shield(other))
        async def main():
            loop = asyncio.get_running_loop()
            first, second = loop.create_future(), loop.create_future()
            {pass || loop.call_later(600, second.set_result, 1)}
            await asyncio.gather(build(first, second), build(second, first))
        asyncio.run(main())
        """,
        ("stalled", "task-cycle"),
        ("stalled", "unanswered-wait"),
    ),
    "a timeout around one task of a cycle ends it": (
        """
        async def take(one, other):
            async with one:
                await asyncio.sleep(0.05)
                async with other: pass
        async def main():
            a, b = asyncio.Lock(), asyncio.Lock()
            await asyncio.gather(take(a, b), asyncio.wait_for(take(b, a), {None || 50}))
        asyncio.run(main())
        """,
        ("deadlock", "task-cycle"),
        ("stalled", "task-cycle"),
    ),
    "a parent that only has a dead child's lock is not its holder": (
        """
        import ctypes, os
        lock, libc = multiprocessing.Lock(), ctypes.CDLL(None)
        def hold():
            with lock: {os._exit(1) || time.sleep(600)}
        def want():
            with lock: pass
        def main():
            multiprocessing.Process(target=hold).start()
            time.sleep(0.3)
            child = multiprocessing.Process(target=want)
            child.start()
            child.join()
            libc.puts(lock)
        main()
        """,
        ("deadlock", "dead-owner"),
        ("stalled", "slow-holder"),
    ),
    "references lead through weak dictionaries and caches": (
        """
        @functools.lru_cache
        def registry(): return weakref.WeakValueDictionary()
        def tick(find):
            time.sleep(600)
            for call in find().values(): call.set_result(1)
        registry()[1] = reply = Future()
        started(tick, {dict || registry})
        reply.result()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "unanswered-wait"),
    ),
    "a running future has yet to call back": (
        """
        replies = queue.Queue()
        def answer(future): replies.put(1)
        def ask(): replies.get()
        ThreadPoolExecutor().submit(time.sleep, 600).add_done_callback({print || answer})
        ask()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "unanswered-wait"),
    ),
    "any thread may run a hook": (
        """
        failure = Future()
        threading.excepthook = lambda error: {None || failure.set_result(error)}
        started(lambda: time.sleep(600))
        failure.result()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "dead-worker"),
    ),
    "a task that gives up on a cycle cancels it": (
        """
        async def take(one, other):
            async with one:
                await asyncio.sleep(0.05)
                async with other: pass
        async def main():
            a, b = asyncio.Lock(), asyncio.Lock()
            tasks = [asyncio.create_task(take(a, b)), asyncio.create_task(take(b, a))]
            await asyncio.wait(tasks, timeout=50)
            for task in tasks: {print(task) || task.cancel()}
        asyncio.run(main())
        """,
        ("deadlock", "task-cycle"),
        ("stalled", "task-cycle"),
    ),
    "uvloop's tasks are read": (
        """
        import uvloop
        async def main():
            async with (lock := asyncio.Lock()):
                await {lock.acquire() || asyncio.Future()}
        uvloop.run(main())
        """,
        ("deadlock", "task-cycle"),
        HEALTHY,
    ),
    "a pool's connections are leaked, or in use": (
        """
        import httpx, socket
        server = socket.create_server(("127.0.0.1", 0))
        def serve():
            client = server.accept()[0]
            client.recv(999), client.send(b"HTTP/1.1 200 OK\\r\\nContent-Length: 9\\r\\n\\r\\n")
            time.sleep(600)
        async def fetch(client):
            request = client.build_request("GET", "http://127.0.0.1:%d" % server.getsockname()[1])
            return await client.send(request, stream={True || False})
        async def main():
            limits = httpx.Limits(max_connections=1)
            async with httpx.AsyncClient(limits=limits, timeout=None, trust_env=False) as client:
                await asyncio.gather(fetch(client), fetch(client), fetch(client))
        started(serve)
        asyncio.run(main())
        """,
        ("stalled", "pool-exhaustion"),
        ("stalled", "silent-peer"),
    ),
    "an operand, a named tuple's field and super() all lead to the future": (
        """
        import collections
        Job = collections.namedtuple("Job", "reply")
        def compute(): time.sleep(600)
        class Base:
            def answer(me, value): me.job.reply.set_result(value)
        class Worker(Base):
            def finish(me):
                super().{__repr__ || answer}(compute())
        def work(workers):
            workers.pop().finish()
        def direct(futures):
            {compute() || futures.pop().set_result(compute())}
        def main():
            worker, second = Worker(), Future()
            worker.job = Job(Future())
            started(work, [worker]), started(direct, [second]), started(second.result)
            worker.job.reply.result()
        main()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "unanswered-wait"),
    ),
    "a finaliser and a reader's finally are still to come": (
        """
        import os
        class Lease:
            def __init__(self, done): self.done = done
            def {close || __del__}(self): self.done.set_result(1)
        def use(lease): time.sleep(600)
        def pump(done):
            try:
                while True: {time.sleep(600) || os.read(os.pipe()[0], 1)}
            finally: done.set_result(1)
        def main():
            first, second = Future(), Future()
            started(use, Lease(first)), started(pump, second), started(lambda: second.result())
            first.result()
        main()
        """,
        ("stalled", "dead-worker"),
        ("stalled", "unanswered-wait"),
    ),
    "a queue is polled after its producer has gone": (
        """
        def produce(items):
            {int("x") || time.sleep(600)}
            items.put(1)
        def collect(items):
            while True:
                try: return items.get(timeout=0.5)
                except queue.Empty: pass
        started(produce, items := queue.Queue())
        collect(items)
        """,
        ("inconclusive", "dead-worker"),
        HEALTHY,
    ),
    "two workers share one end marker": (
        """
        def work(items):
            while items.get(): pass
        def main():
            items = queue.Queue()
            workers = [started(work, items) for _ in range({2 || 1})]
            items.put(None)
            for worker in workers: worker.join()
        main()
        time.sleep(600)
        """,
        ("deadlock", "lost-wakeup"),
        HEALTHY,
    ),
    "a coroutine polls without awaiting": (
        """
        async def main():
            while True:
                time.sleep(0.05)
                {pass || await asyncio.sleep(0)}
        asyncio.run(main())
        """,
        ("stalled", "loop-blocked"),
        HEALTHY,
    ),
    "a thread sets an asyncio.Event and the loop sleeps on": (
        """
        async def main():
            loop, done = asyncio.get_running_loop(), asyncio.Event()
            threading.Timer(0.1, lambda: {done.set() || loop.call_soon_threadsafe(done.set)}).start()
            await done.wait()
            await asyncio.sleep(600)
        asyncio.run(main())
        """,
        ("inconclusive", "unanswered-wait"),
        HEALTHY,
    ),
    "a reader keeps the dead child's end of the pipe": (
        """
        def main():
            ours, theirs = multiprocessing.Pipe()
            child = multiprocessing.Process(target=print)
            child.start(), child.join()
            {pass || theirs.close()}
            try: ours.recv()
            except EOFError: time.sleep(600)
        main()
        """,
        ("deadlock", "dead-worker"),
        HEALTHY,
    ),
    "a manager's lock is judged in its clients": (
        """
        lock = multiprocessing.Manager().Lock()
        def hold():
            with lock:
                waiter = started(want)
                {waiter.join() || time.sleep(600)}
        def want():
            with lock: pass
        hold()
        """,
        ("deadlock", "join-under-lock"),
        ("stalled", "slow-holder"),
    ),
}


def written(path, script, side):
    text = re.sub(r"\{(.*) \|\| (.*)\}", lambda forms: forms[side + 1], dedent(script))
    path.write_text(PRELUDE + text)
    return path


def opening_rule(found):
    return found["verdict"], next((c["rule"] for c in found["findings"] + found["leads"]), None)


@pytest.mark.parametrize("side", [0, 1], ids=["hit", "near miss"])
def test_scripts(tmp_path, side):
    with contextlib.ExitStack() as stack:
        processes = {}
        for count, (name, (script, *_)) in enumerate(SCRIPTS.items()):
            path = written(tmp_path / f"app{count}.py", script, side)
            processes[name] = stack.enter_context(running([sys.executable, path], 0))
        time.sleep(LONG_WAIT + 0.6)
        found = {name: opening_rule(report("attach", each.pid)) for name, each in processes.items()}
    expected = {name: case[side + 1] for name, case in SCRIPTS.items()}
    assert {name: each for name, each in found.items() if each != expected[name]} == {}


# What a loaded machine does now and then to the main thread's system call.
MISTIMED = {
    "awake at a look": "LiveProcess.calls_now = lambda live: calls(live) | {live.pid: None}",
    "on its last round's lock": """
def stale(live):
    call = (found := calls(live))[live.pid]
    return found | {live.pid: call and call._replace(arguments=(8, *call.arguments[1:]))}
LiveProcess.calls_now = stale""",
    "awake at the last reading": """
def woken(live, tid, sample, has_handlers):
    return RUNNING if tid == live.pid else compared(live, tid, sample, has_handlers)
LiveProcess._compared = woken""",
}
ORIGINALS = """
from triage.capture.waits.readings import RUNNING, LiveProcess
calls, compared = LiveProcess.calls_now, LiveProcess._compared
"""


@pytest.mark.parametrize("side", [0, 1], ids=["hit", "near miss"])
def test_a_poller_caught_between_rounds_still_waits(tmp_path, side):
    script, *expected = SCRIPTS["a queue is polled after its producer has gone"]
    found = {}
    with running([sys.executable, written(tmp_path / "app.py", script, side)]) as process:
        for name, patch in MISTIMED.items():
            found[name] = opening_rule(
                report("attach", process.pid, base=patched(ORIGINALS + patch))
            )
    assert found == dict.fromkeys(MISTIMED, expected[side])
