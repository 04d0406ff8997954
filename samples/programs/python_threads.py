"""Hangs on the objects of `threading`, `queue` and `concurrent.futures`: MODE [healthy]."""

import atexit
import contextlib
import os
import queue
import re
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

HEALTHY = "healthy" in sys.argv


def start(target, *arguments, daemon=True):
    thread = threading.Thread(target=target, args=arguments, name=target.__name__, daemon=daemon)
    thread.start()
    return thread


def heartbeat():
    while True:
        time.sleep(0.2)


class Shelf:
    def __init__(self):
        self.lock = threading.Lock()

    def __enter__(self):
        self.lock.acquire()

    def __exit__(self, *error):
        self.lock.release()

    @contextlib.contextmanager
    def opened(self):
        with self.lock:
            yield


def wrappers():
    def restock(one, other):
        with one:
            time.sleep(0.1)
            with other:
                pass

    def recount(one, other):
        with one.opened():
            time.sleep(0.1)
            with other.opened():
                pass

    front, back = Shelf(), Shelf()
    first = start(restock, front, back)
    start(recount, *((front, back) if HEALTHY else (back, front)))
    first.join()


def producer():
    def read_rows(rows):
        try:
            rows.put(int("not a number"))
        except ValueError:
            if not HEALTHY:
                raise
        rows.put(None)

    def total_rows(rows):
        return rows.get()

    rows = queue.Queue()
    start(read_rows, rows)
    total_rows(rows)


def barrier():
    def relax(part, step):
        if part or HEALTHY:
            step.wait()

    step = threading.Barrier(3)
    for thread in [start(relax, part, step) for part in range(3)]:
        thread.join()


def task_done():
    def index_pages(pages):
        while True:
            if pages.get() or HEALTHY:
                pages.task_done()

    pages = queue.Queue()
    start(index_pages, pages)
    for page in ("one", "", "two"):
        pages.put(page)
    pages.join()


def permits():
    def fetch_part(slots):
        with slots:
            pass

    def fetch_all(slots):
        with slots:
            time.sleep(0.1)
            if not HEALTHY:
                fetch_part(slots)

    slots = threading.Semaphore(2)
    for thread in [start(fetch_all, slots) for _ in range(2)]:
        thread.join()


def futures():
    def derive(name, other):
        time.sleep(0.1)
        return name if HEALTHY and name == "width" else sizes[other].result()

    pool = ThreadPoolExecutor(3)
    sizes = {"width": pool.submit(derive, "width", "height")}
    sizes["height"] = pool.submit(derive, "height", "width")
    sizes["height"].result()


def leak():
    def book(seat):
        lock.acquire()
        if seat < 0 and not HEALTHY:
            return
        lock.release()

    def take_bookings(seats):
        while True:
            book(seats.get())

    lock, seats = threading.Lock(), queue.Queue()
    start(take_bookings, seats)
    seats.put(-1)
    time.sleep(0.1)
    book(7)


def join_under_lock():
    def flush():
        with lock:
            pass

    lock = threading.Lock()
    with lock:
        flusher = start(flush)
        if not HEALTHY:
            flusher.join()


def exit_queue():
    def send_mail(letters):
        while True:
            letters.get()

    start(send_mail, queue.Queue(), daemon=False)
    if not HEALTHY:
        sys.exit()


def exit_flag():
    def send_metrics(stop):
        while not stop.wait(0.3):
            pass

    stop = threading.Event()
    start(send_metrics, stop, daemon=False)
    atexit.register(stop.set)
    if not HEALTHY:
        sys.exit()


def handler():
    def reload_settings(number, frame):
        with lock:
            pass

    lock = threading.Lock()
    signal.signal(signal.SIGHUP, reload_settings)
    with contextlib.nullcontext() if HEALTHY else lock:
        os.kill(os.getpid(), signal.SIGHUP)
        time.sleep(0.1)


def regex():
    re.match(r"(a+)+$", "a" * 60 + ("" if HEALTHY else "!"))


if __name__ == "__main__":
    threading.excepthook = lambda error: None
    start(heartbeat)
    print("ready", flush=True)
    globals()[sys.argv[1]]()
    threading.Event().wait()
