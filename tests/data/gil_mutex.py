"""The GIL against a pthread mutex, with ctypes alone, so that it runs on any build."""

import ctypes
import threading
import time

keeping_gil, releasing_gil = ctypes.PyDLL("libpthread.so.0"), ctypes.CDLL("libpthread.so.0")
mutex = ctypes.create_string_buffer(64)
locked = threading.Event()


def refresh():
    releasing_gil.pthread_mutex_lock(mutex)
    locked.set()
    time.sleep(0.2)
    releasing_gil.pthread_mutex_unlock(mutex)


threading.Thread(target=refresh).start()
locked.wait()
print("ready", flush=True)
keeping_gil.pthread_mutex_lock(mutex)
