"""Waits that look like rest but are stuck, and waits that look stuck but will end."""

import sys
from textwrap import dedent

import pytest

from samples.hang import running
from tests.support import first, gdb_dump, report, said
from triage import analyze

LOCK_A = "__lll_lock_wait (futex=0x1000) < pthread_mutex_lock"
LOCK_B = "__lll_lock_wait (futex=0x2000) < pthread_mutex_lock"
TIMED_A = "pthread_mutex_timedlock (mutex=0x1000)"
TIMED_WAIT = "pthread_cond_timedwait"
CALLBACK = f"{LOCK_A} < Db::put < on_row < Db::each < main"
JOIN = "pthread_join < main"
LEAD = ("inconclusive", "unanswered-wait", "possible")

DUMPS = {
    "a timed waiter beside a cycle does not break it": (
        [JOIN, f"{LOCK_A} < pay", f"{LOCK_B} < refund", f"{TIMED_A} < watchdog"],
        ("inconclusive", "lock-order", "possible"),
    ),
    "a timed waiter in a cycle may only try again": (
        ["poll < main", f"{TIMED_A} < pay", f"{LOCK_B} < refund"],
        ("inconclusive", "lock-order", "possible"),
    ),
    "so may a join with a timeout": (
        ["pthread_timedjoin_np < main", "pthread_cond_wait < worker"],
        ("inconclusive", "lost-wakeup", "possible"),
    ),
    "two threads at two semaphores, with no input": (
        ["sleep < main", "sem_wait < pay", "sem_wait < refund"],
        LEAD,
    ),
    "two threads at two semaphores, with input": (
        ["poll < main", "sem_wait < pay", "sem_wait < refund"],
        ("no-deadlock",),
    ),
    "a timed wait mid-task, with no input": ([JOIN, f"{TIMED_WAIT} < need < step < job"], LEAD),
    "a timed wait mid-task, with input": (
        [JOIN, f"{TIMED_WAIT} < need < step < job", "accept < serve"],
        ("no-deadlock",),
    ),
    "a callback, with nobody else": (
        [CALLBACK],
        ("deadlock", "mutex-reentry", "likely"),
    ),
    "a callback, beside any thread that can run": (
        [CALLBACK, "poll < serve"],
        ("inconclusive", "mutex-reentry", "possible"),
    ),
    "a holder that waits for a wake-up is not known to go on": (
        [f"{LOCK_A} < serve +1 < main", f"{TIMED_WAIT} < next_item < serve +9", "poll < listen"],
        ("inconclusive", "slow-holder", "possible"),
    ),
    "a guess at a holder clears nobody": (
        [f"{LOCK_A} < serve +1 < main", "hash < serve +9", "poll < listen"],
        ("inconclusive", "slow-holder", "possible"),
    ),
}


@pytest.mark.parametrize("name", DUMPS)
def test_dump(name):
    stacks, expected = DUMPS[name]
    assert said(analyze(gdb_dump(*stacks))) == expected


def test_a_timed_lock_behind_stuck_threads_gets_a_verdict():
    gil = f"{TIMED_WAIT} < take_gil < Pool::acquire"
    text = gdb_dump("pthread_mutex_timedlock", gil, "unknown_wait")
    assert analyze(text).verdict == "inconclusive"


def test_a_rust_static_is_named_without_its_hash():
    lock = "__lll_lock_wait (futex=0x1000 <app::LOG::h0123456789abcdef>) < pthread_mutex_lock"
    assert "for app::LOG in" in analyze(gdb_dump("sleep < main", f"{lock} < note")).summary


PRELUDE = """
import http.server, queue, signal, socket, threading, time, urllib.request
from concurrent.futures import Future, ThreadPoolExecutor
def started(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread
print("ready", flush=True)
"""
SCRIPTS = {
    "main parks until Ctrl-C": ("threading.Event().wait()", None),
    "a pool of processes is idle while main waits for a client": (
        """
        from concurrent.futures import ProcessPoolExecutor
        with ProcessPoolExecutor(2) as pool:
            pool.submit(len, "x").result()
            server = socket.create_server(("127.0.0.1", 0))
            while True: pool.submit(len, server.accept()[1])
        """,
        None,
    ),
    "main waits for an item that nobody brings": (
        """
        items = queue.Queue()
        def bring(): items.put(1)
        items.get()
        """,
        "dead-worker",
    ),
    "main joins a worker that Ctrl-C will stop": (
        """
        stop = threading.Event()
        signal.signal(signal.SIGINT, lambda *_: stop.set())
        def worker(): stop.wait()
        started(worker).join()
        """,
        None,
    ),
    "a handler gives main its result": (
        """
        done = Future()
        signal.signal(signal.SIGTERM, lambda *_: done.set_result(0))
        done.result()
        """,
        "unanswered-wait",
    ),
    "a lock is kept from one task of a lone worker to the next": (
        """
        lock, pool = threading.RLock(), ThreadPoolExecutor(1)
        def read():
            with lock: pass
        pool.submit(lock.acquire).result()
        started(read)
        time.sleep(60)
        """,
        "leaked-lock",
    ),
    "bare acquires cross while main polls": (
        """
        a, b = threading.Lock(), threading.Lock()
        def pay():
            a.acquire(); time.sleep(0.2)
            b.acquire()
        def refund():
            b.acquire(); time.sleep(0.2)
            a.acquire()
        started(pay), started(refund)
        while True: time.sleep(0.5)
        """,
        "python-lock",
    ),
    "a server with one thread calls itself": (
        """
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self): fetch(url)
        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        url = f"http://127.0.0.1:{server.server_port}/"
        started(server.serve_forever)
        fetch(url)
        """,
        "socket-deadlock",
    ),
}


STUCK = {"main waits for an item that nobody brings"}


@pytest.mark.parametrize("name", SCRIPTS)
def test_python_program(name, tmp_path):
    script, rule = SCRIPTS[name]
    (tmp_path / "app.py").write_text(PRELUDE + dedent(script))
    with running([sys.executable, tmp_path / "app.py"], settle=1.5) as process:
        found = report("attach", process.pid)
    doubt = ("deadlock", "likely") if name in STUCK else ("stalled", "possible")
    assert found["verdict"] == (doubt[0] if rule else "no-deadlock")
    assert rule is None or first(found) == (rule, doubt[1])
