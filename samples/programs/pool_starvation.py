"""Each task waits for a subtask on the same pool. The near miss has a spare worker."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(3 if sys.argv[-1] == "healthy" else 2)
both_running = threading.Barrier(3)


def build_page():
    both_running.wait()
    return pool.submit(time.sleep, 600).result()


pages = [pool.submit(build_page) for _ in range(2)]
both_running.wait()
print("ready", flush=True)
pages[0].result()
