"""gil.py EXTENSION_FOLDER CASE [healthy]: the Python half of the samples in extension.cpp."""

import gc
import sys
import threading
import time

sys.path.insert(0, sys.argv[1])
import extension

healthy = sys.argv[-1] == "healthy"


class AtShutdown:
    """Calls a function when the interpreter clears this module."""

    def __init__(self, function):
        self.function = function

    def __del__(self):
        self.function()


def ready():
    print("ready", flush=True)


def in_background(function):
    threading.Thread(target=function, daemon=True).start()


def thread_local():
    extension.join_thread_local(object(), healthy)


def condition():
    extension.await_device(object(), False, healthy)


def future():
    extension.await_device(object(), True, healthy)


def lock_order():
    extension.update_state(healthy)


def reentry():
    extension.run_hook(healthy)


def blocking():
    ready()
    extension.parallel_sum(healthy, True)


def static():
    def load_schema():
        time.sleep(600 if healthy else 0.3)
        return 1

    in_background(lambda: extension.cached_schema(load_schema))
    time.sleep(0.1)
    ready()
    if healthy:
        time.sleep(600)
    extension.cached_schema(load_schema)


def stop_the_world():
    def hold_state():
        extension.lock_state(True)
        time.sleep(600 if healthy else 0.4)

    in_background(hold_state)
    time.sleep(0.1)
    in_background(lambda: extension.lock_state(healthy))
    time.sleep(0.1)
    ready()
    gc.collect()
    time.sleep(600)


def late_state():
    ready()
    extension.use_state_after_shutdown(False)


def late_gil():
    ready()
    if healthy:
        time.sleep(600)
    extension.use_state_after_shutdown(True)


def deleted_state():
    ready()
    extension.delete_state_early()


def forced_exit():
    in_background(extension.poll_in_background)
    time.sleep(0.1)
    ready()
    sys.at_shutdown = AtShutdown(extension.wake_background)


def shutdown():
    extension.start_reporter()
    if healthy:
        ready()
        time.sleep(600)
    sys.at_shutdown = AtShutdown(extension.close_reporter)


globals()[sys.argv[2]]()
