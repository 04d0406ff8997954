"""python_lock.py Lock|RLock [healthy]: two locks in opposite orders, beside a live heartbeat."""

import sys
import threading
import time

make = getattr(threading, sys.argv[1])
stock_lock = make()
orders_lock = make()
each_has_one = threading.Barrier(3)


def reserve():
    with stock_lock:
        each_has_one.wait()
        with orders_lock:
            print("reserved")


def cancel():
    with orders_lock:
        each_has_one.wait()
        if sys.argv[-1] == "healthy":
            time.sleep(600)
            return
        with stock_lock:
            print("cancelled")


for job in (reserve, cancel):
    threading.Thread(target=job).start()
each_has_one.wait()
print("ready", flush=True)
while True:
    time.sleep(0.05)
