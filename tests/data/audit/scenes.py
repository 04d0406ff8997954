"""Hazards, and beside each a look-alike whose name begins with `safe`. None ever hangs."""

import ctypes
import functools
import gc
import os
import queue
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor, wait

native = ctypes.PyDLL(sys.argv[1])


def await_flag(flag):
    """The audit cannot see this order."""
    while not flag:
        time.sleep(0.001)


def in_turn(first, second):
    ended = []
    threads = [
        threading.Thread(target=lambda: (first(), ended.append(True))),
        threading.Thread(target=lambda: (await_flag(ended), second())),
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def pair(kind=threading.Lock):
    return kind(), kind()


def plain():
    a, b = pair(threading.RLock)

    def plain_first():
        with a, a, b:
            pass

    def plain_second():
        b.acquire()
        a.acquire(True, -1)
        a.release()
        b.release()

    in_turn(plain_first, plain_second)


def safe_nest(outer, inner, **how):
    with outer:
        inner.acquire(**how)
        inner.release()


def safe_tries():
    for how in ({"blocking": False}, {"timeout": 5}):
        a, b = pair()
        in_turn(lambda a=a, b=b: safe_nest(a, b), lambda a=a, b=b, how=how: safe_nest(b, a, **how))


def safe_after(send, receive):
    a, b = pair()
    in_turn(lambda: (safe_nest(a, b), send()), lambda: (receive(), safe_nest(b, a)))


def safe_messages():
    for jobs in (queue.Queue(), queue.SimpleQueue()):
        safe_after(lambda jobs=jobs: jobs.put(1), jobs.get)
    event, permits, baton = threading.Event(), threading.Semaphore(0), threading.Lock()
    safe_after(event.set, event.wait)
    safe_after(permits.release, permits.acquire)
    baton.acquire()
    safe_after(baton.release, baton.acquire)
    for changed in (threading.Condition(), threading.Condition(threading.Lock())):

        def notify(changed=changed):
            with changed:
                changed.notify()

        def find_ready(changed=changed):
            with changed:
                changed.wait_for(lambda: True)

        safe_after(notify, find_ready)


def overtaking():
    """The item that is taken was put before the first order, though another came after it."""
    (a, b), jobs = pair(), queue.Queue()

    def overtaking_first():
        jobs.put(1)
        with a, b:
            pass
        jobs.put(2)

    def overtaking_second():
        jobs.get()
        with b, a:
            pass

    in_turn(overtaking_first, overtaking_second)


def safe_phases():
    (a, b), barrier = pair(), threading.Barrier(2)

    def safe_phase(is_first):
        for phase in range(8):
            if phase % 2 == is_first:
                safe_nest(*((a, b) if is_first else (b, a)))
            barrier.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(safe_phase, [True, False]))


def safe_stages():
    a, b = pair()
    for locks in ((a, b), (b, a)):
        thread = threading.Thread(target=safe_nest, args=locks)
        thread.start()
        thread.join(60)


def safe_new_lock():
    a = threading.Lock()
    in_turn(lambda: safe_nest(a, threading.Lock()), lambda: safe_nest(threading.Lock(), a))


def joined():
    lock, ended = threading.Lock(), []

    def joined_worker():
        with lock:
            pass
        ended.append(True)

    thread = threading.Thread(target=joined_worker)
    thread.start()
    await_flag(ended)
    with lock:
        thread.join()


def awaited():
    lock, ended = threading.Lock(), []

    def awaited_task():
        with lock:
            pass
        ended.append(True)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(awaited_task)
        await_flag(ended)
        with lock:
            future.result()


def safe_awaited():
    (a, b), ended = pair(), []
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(lambda: (safe_nest(a, b), ended.append(True)))
        await_flag(ended)
        with a:
            future.result(timeout=60)
        wait([future := pool.submit(safe_nest, a, b)])
        with a:
            future.result()


class Garbage:
    def __init__(self):
        self.cycle = self


def finalised():
    lock = threading.Lock()

    def finalised_callback():
        with lock:
            pass

    with lock:
        weakref.finalize(Garbage(), finalised_callback)
    gc.collect()


class OwnLock(Garbage):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()

    def safe_close(self):
        with self.lock:
            pass

    def __del__(self):
        self.safe_close()


def safe_finalised():
    OwnLock().safe_close()
    gc.collect()


def signalled():
    lock = threading.Lock()

    def signalled_count():
        with lock:
            pass

    signal.signal(signal.SIGUSR1, functools.partial(lambda *_: signalled_count(), None))
    signalled_count()
    signal.raise_signal(signal.SIGUSR1)


def safe_signalled():
    a, b = pair(threading.RLock)
    signal.signal(signal.SIGUSR2, lambda *_: safe_nest(a, b))
    safe_nest(a, b)
    signal.raise_signal(signal.SIGUSR2)


def safe_decorated():
    """All that the decorator wraps shares its code, and only one of them is a handler."""
    lock = threading.Lock()

    def logged(function):
        return functools.wraps(function)(lambda *arguments: function(*arguments))

    def safe_count():
        with lock:
            pass

    signal.signal(signal.SIGHUP, logged(lambda *_: None))
    logged(safe_count)()
    safe_count()


def with_gil():
    listener = ctypes.py_object(lambda: None)
    in_turn(lambda: native.bus_publish(listener), native.bus_subscribe)
    in_turn(*[lambda: native.safe_bus_publish(listener)] * 2)
    in_turn(native.safe_counted_add, native.safe_counted_reset)
    in_turn(lambda: native.lazy_get(listener), lambda: None)
    native.closing_close()
    native.safe_closing_close()


def listing():
    """As threadpoolctl does. Meanwhile the shim must not wait for the loader with the GIL held."""
    is_inside, has_locked = [], []

    def listing_callback(*_):
        is_inside.append(True)
        await_flag(has_locked)
        return 1

    def listing_libraries():
        callback = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * 3)(listing_callback)
        ctypes.CDLL("libc.so.6").dl_iterate_phdr(callback, None)

    def listing_import():
        await_flag(is_inside)
        lock_meanwhile()
        has_locked.append(True)
        await_flag(has_listed)
        ctypes.CDLL("libm.so.6")

    lock_meanwhile, has_listed = native.safe_counted_once, []
    thread = threading.Thread(target=listing_import)
    thread.start()
    listing_libraries()
    has_listed.append(True)
    thread.join()


def forked():
    a, b = pair()

    def forked_first():
        with a, b:
            pass

    def forked_second():
        with b, a:
            pass

    if os.fork() == 0:
        in_turn(forked_first, forked_second)
        os._exit(0)
    assert os.wait()[1] == 0


gc.set_threshold(10**6)  # only the scenes collect
for scene in (
    forked, plain, safe_tries, safe_messages, overtaking, safe_phases, safe_stages, safe_new_lock,
    joined, awaited, safe_awaited, finalised, safe_finalised, signalled, safe_signalled, with_gil,
    listing, safe_decorated,
):  # fmt: skip
    scene()
