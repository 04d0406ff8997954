"""A pool's worker takes a lock twice, and the parent waits for its result."""

import multiprocessing
import sys
import threading
import time


def load_item(healthy):
    lock = threading.Lock()
    lock.acquire()
    print("ready", flush=True)
    if healthy:
        time.sleep(600)
    lock.acquire()


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.apply(load_item, [sys.argv[-1] == "healthy"])
