"""Hangs across `multiprocessing` children: MODE [forkserver] [healthy]."""

import multiprocessing
import os
import signal
import sys
import threading
import time

HEALTHY = "healthy" in sys.argv
forked, spawned = map(multiprocessing.get_context, ("fork", "spawn"))
chosen = multiprocessing.get_context("forkserver" if "forkserver" in sys.argv else "fork")
registry_lock = threading.Lock()


def extract(results):
    results.put(b"x" * 1_000_000)


def drain_late():
    results = chosen.Queue()
    child = chosen.Process(target=extract, args=(results,))
    child.start()
    if HEALTHY:
        results.get()
    child.join()


def resize(image):
    if image == 2 and not HEALTHY:
        os.kill(os.getpid(), signal.SIGKILL)


def killed_worker():
    with chosen.Pool(2) as pool:
        pool.map(resize, range(4), chunksize=1)


def count(lock, has_it):
    with lock:
        has_it.set()
        time.sleep(0.3)


def killed_holder():
    lock, has_it = forked.Lock(), forked.Event()
    child = forked.Process(target=count, args=(lock, has_it), name="counter")
    child.start()
    has_it.wait()
    if not HEALTHY:
        child.kill()
    child.join()
    with lock:
        pass


def register():
    with registry_lock:
        time.sleep(0.3)


def fork_under_lock():
    threading.Thread(target=register).start()
    time.sleep(0.1)
    child = (spawned if HEALTHY else forked).Process(target=register)
    child.start()
    child.join()


def settle_up(one, other, both):
    with one:
        if not HEALTHY:
            both.wait()
        with other:
            pass


def two_locks():
    bills, refunds, both = forked.Lock(), forked.Lock(), forked.Barrier(2)
    orders = (bills, refunds), (bills, refunds) if HEALTHY else (refunds, bills)
    children = [forked.Process(target=settle_up, args=(*order, both)) for order in orders]
    for child in children:
        child.start()
    for child in children:
        child.join()


if __name__ == "__main__":
    print("ready", flush=True)
    globals()[sys.argv[1]]()
    threading.Event().wait()
