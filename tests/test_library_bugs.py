"""Hangs whose fault is inside a package: whose it is, which frames show it, and the fix."""

import os
import sys
from textwrap import dedent

import pytest

from samples.hang import compiled, running
from tests import runtimes
from tests.support import DATA, first, opening, report, triage

PRELUDE = "import asyncio, gc, multiprocessing, os, queue, select, threading, time\n"


@pytest.fixture
def hung(tmp_path):
    """Installs `library` as the package shop 1.2, runs `script`, and returns JSON and text."""

    def attach(library, script, version="shop-1.2", python=sys.executable):
        installed = tmp_path / "site-packages"
        (installed / "shop").mkdir(parents=True)
        (installed / "shop/__init__.py").write_text(PRELUDE + dedent(library))
        (installed / f"{version}.dist-info").mkdir()
        (installed / f"{version}.dist-info/RECORD").write_text("shop/__init__.py,,\n")
        opening_lines = f"{PRELUDE}import shop\nprint('ready', flush=True)\n"
        (tmp_path / "app.py").write_text(opening_lines + dedent(script))
        environment = {**os.environ, "PYTHONPATH": str(installed)}
        with running([python, tmp_path / "app.py"], env=environment, cwd=tmp_path) as app:
            found = report("attach", app.pid, "-o", tmp_path / "report.txt")
        return found, (tmp_path / "report.txt").read_text()

    return attach


def test_a_finaliser_that_takes_its_librarys_lock(hung):
    library = """
        class Pool:
            def __init__(self): self._lock = threading.Lock()
            def release(self):
                with self._lock: pass
            def borrow(self):
                with self._lock: gc.collect()
        class Lease:
            def __init__(self, pool): self.pool, self.cycle = pool, self
            def __del__(self): self.pool.release()
        """
    script = "def checkout(pool):\n    shop.Lease(pool)\n    pool.borrow()\ncheckout(shop.Pool())"
    found, text = hung(library, script, "shop_client-1.2")
    assert first(found) == ("python-lock", "proven")
    order = ["in your code", "checkout", "takes `Pool._lock`", "Pool.borrow", "Lease.__del__"]
    column = text.partition('"MainThread"')[2]
    assert sorted(order, key=column.index) == order
    assert opening(found)["fix"].startswith("the fault is in shop-client 1.2.")
    assert "self._lock = threading.RLock()" in opening(found)["example"]


def test_a_callback_that_a_library_runs_under_its_lock_is_the_users_to_change(hung):
    library = """
        lock = threading.Lock()
        def subscribe():
            with lock: pass
        def publish(callback):
            with lock: callback()
        """
    found, _ = hung(library, "def on_order(): shop.subscribe()\nshop.publish(on_order)")
    assert opening(found)["fix"].startswith("call subscribe outside on_order, which shop 1.2 runs")


def test_the_users_own_lock_is_not_a_librarys_fault(hung):
    script = """
        lock = threading.Lock()
        def count():
            with lock: pass
        with lock: shop.call(count)
        """
    found, _ = hung("def call(function): function()", script)
    assert "shop" not in opening(found)["fix"] and "<module>" not in opening(found)["fix"]


def test_one_lock_has_one_name_whatever_each_frame_calls_it(hung):
    script = """
        class Account:
            def __init__(self): self.lock = threading.Lock()
        def move(src, dst):
            with src.lock:
                time.sleep(0.1)
                with dst.lock: pass
        a, b = Account(), Account()
        threading.Thread(target=move, args=(a, b)).start()
        move(b, a)
        """
    found, _ = hung("", script)
    names = {resource["name"] for resource in found["resources"]}
    assert names == {"`Account.lock` (A)", "`Account.lock` (B)"}


@pytest.mark.parametrize(
    ("lets_go", "verdict"), [("pass", "deadlock"), ("lock.release(); lock.acquire()", "stalled")]
)
def test_only_a_block_that_releases_and_acquires_may_have_let_go(hung, lets_go, verdict):
    script = f"""
        lock = threading.Lock()
        def release():
            with lock: pass
        def borrow(pauses):
            with lock:
                if pauses: {lets_go}
                release()
        threading.Thread(target=time.sleep, args=(600,)).start()
        borrow(False)
        """
    assert hung("", script)[0]["verdict"] == verdict


def test_a_librarys_lock_that_a_fork_left_locked(hung):
    library = """
        lock = threading.Lock()
        def log(seconds):
            with lock: time.sleep(seconds)
        """
    script = """
        threading.Thread(target=shop.log, args=(600,)).start(); time.sleep(0.1)
        child = multiprocessing.get_context("fork").Process(target=shop.log, args=(0,))
        child.start(); child.join()
        """
    found, _ = hung(library, script)
    assert first(found)[0] == "fork-orphan" and "os.register_at_fork" in opening(found)["fix"]


@pytest.mark.parametrize(("starts", "rules"), [("shop.start()", ["fork-orphan"]), ("pass", [])])
def test_a_timed_wait_for_a_loop_whose_thread_was_not_forked(hung, starts, rules):
    library = """
        loop = asyncio.new_event_loop()
        def start(): threading.Thread(target=loop.run_forever).start(); time.sleep(0.1)
        def call(loop=loop):
            done = threading.Event()
            loop.call_soon_threadsafe(lambda: done.set())
            while not done.wait(0.5): pass
        """
    script = f"""
        {starts}
        child = multiprocessing.get_context("fork").Process(target=shop.call)
        child.start(); child.join()
        """
    found, _ = hung(library, script)
    assert [each["rule"] for each in found["findings"] if each["rule"] == "fork-orphan"] == rules


@pytest.mark.parametrize(("function", "verdict"), [("close", "stalled"), ("serve", "no-deadlock")])
def test_a_wait_beneath_a_close_is_not_idle(hung, function, verdict):
    library = f"def wait_for_news(): select.select([], [], [0])\ndef {function}(): wait_for_news()"
    assert hung(library, f"shop.{function}()")[0]["verdict"] == verdict


@pytest.mark.parametrize(("permits", "rule"), [(1, "lost-wakeup"), (0, "pool-exhaustion")])
def test_a_wait_for_a_permit_that_is_free_is_no_leak(hung, permits, rule):
    script = f"""
        async def download(slots):
            async with slots: pass
        async def main():
            slots = asyncio.Semaphore(0)
            waiter = asyncio.create_task(download(slots))
            await asyncio.sleep(0.05)
            slots._value = {permits}
            await waiter
        asyncio.run(main())
        """
    assert first(hung("", script)[0])[0] == rule


def test_a_lock_whose_holder_is_a_suspended_greenlet(hung):
    library = """
        import greenlet
        first_use = threading.Lock()
        async def run_sync(function):
            child = greenlet.greenlet(function)
            await child.switch()
        def connect():
            with first_use: greenlet.getcurrent().parent.switch(asyncio.sleep(0.1))
        """
    script = """
        async def main(): await asyncio.gather(*map(shop.run_sync, [shop.connect] * 2))
        asyncio.run(main())
        """
    found, _ = hung(library, script)
    assert first(found) == ("loop-blocked", "proven")
    assert "over an await in connect" in found["summary"]


def test_a_fifo_that_is_written_with_the_gil_held(hung):
    script = """
        import ctypes
        os.mkfifo("audio")
        def forward():
            with open("audio", "rb", 0) as source:
                while source.read(10): pass
        threading.Thread(target=forward).start()
        ctypes.PyDLL(None).write(os.open("audio", os.O_WRONLY), bytes(1 << 20), 1 << 20)
        """
    assert first(hung("", script)[0]) == ("gil-held-wait", "possible")


@pytest.mark.parametrize(
    ("worker", "rule"), [("library's", "gil-held-wait"), ("Python's", "busy-loop")]
)
def test_a_thread_that_spins_with_the_gil_held(worker, rule):
    library = compiled(DATA / "spins_for_worker.c", ["gcc", "-shared", "-fPIC", "-g"], "libspin.so")
    script = f"""
import ctypes, threading, time
library = ctypes.PyDLL("{library}")
task = ctypes.CFUNCTYPE(None)(lambda: None)
if {worker == "Python's"}:
    task = None
    threading.Thread(target=time.sleep, args=(0.1,)).start()
print("ready", flush=True)
library.run_tasks(task)
"""
    with running([sys.executable, "-c", script]) as process:
        done = triage("attach", process.pid)
    assert done.stdout.partition("\n")[0].endswith(rule)
    assert done.returncode == (3 if rule == "gil-held-wait" else 0)


def test_a_weakref_finaliser_is_shown_by_what_it_runs(hung):
    library = """
        import weakref
        lock = threading.Lock()
        class Name:
            def __init__(self): self.cycle = self; weakref.finalize(self, unregister)
        def unregister(): send(int)
        def send(check):
            with lock: check()
        """
    with_symbols = runtimes.python("3.13")
    found, text = hung(library, "shop.Name()\nshop.send(gc.collect)", python=with_symbols)
    assert found["summary"].startswith("The finaliser unregister waits in send")
    assert "runs the garbage collector\n    unregister" in text


def test_locks_that_a_library_hands_out_are_the_users_to_order(hung):
    library = """
        import ctypes
        class Store:
            def __init__(self): self.mutex = ctypes.create_string_buffer(64)
            def begin(self): ctypes.CDLL(None).pthread_mutex_lock(self.mutex)
        """
    script = """
        def copy(source, target): source.begin(); time.sleep(0.1); target.begin()
        hot, cold = shop.Store(), shop.Store()
        threading.Thread(target=copy, args=(hot, cold)).start()
        copy(cold, hot)
        """
    assert opening(hung(library, script)[0])["fix"].startswith(
        "take these locks in one order in copy"
    )


def test_a_request_of_a_client_library_is_not_idle(hung):
    script = """
        import httpx, socket
        silent = socket.create_server(("127.0.0.1", 0))
        async def fetch():
            client = httpx.AsyncClient(timeout=None, trust_env=False)
            await client.get("http://127.0.0.1:%d/" % silent.getsockname()[1])
        asyncio.run(fetch())
        """
    assert hung("", script)[0]["verdict"] == "stalled"
