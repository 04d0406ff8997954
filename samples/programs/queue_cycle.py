"""Two stages feed each other through bounded queues. The near miss leaves one unbounded."""

import queue
import sys
import threading
import time

healthy = sys.argv[-1] == "healthy"
pages, links = queue.Queue(1), queue.Queue(0 if healthy else 1)


def download():
    while True:
        links.get()
        time.sleep(0.01)
        pages.put("page")


def extract():
    while True:
        pages.get()
        for _ in range(4):
            links.put("link")


links.put("seed")
for stage in (download, extract):
    threading.Thread(target=stage).start()
print("ready", flush=True)
time.sleep(600)
