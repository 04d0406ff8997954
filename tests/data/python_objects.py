"""Builds objects of each layout that triage reads, and writes down what Python says of them."""

import asyncio
import collections
import functools
import json
import multiprocessing
import queue
import sys
import threading
import time


class Plain:
    def __init__(self):
        self.first, self.second = "one", 2


class Slotted:
    __slots__ = ("first",)

    def __init__(self):
        self.first = "one"


class Mixed(Plain, collections.UserList):
    pass


def with_defaults(positional="a", *, keyword="b"):
    pass


def hold(lock, entered):
    captured = "in a cell"
    with lock:
        entered.append(lambda: captured)
        time.sleep(600)


async def wait_inside(lock, future):
    async with lock:
        await future


async def main():
    materialised, rotated, emptied = Plain(), collections.deque(range(200)), {1, 2, 3}
    vars(materialised)["third"] = 3.5
    own = threading.local()
    own.first = "one"
    rotated.rotate(70)
    emptied.remove(2)
    values = {
        "text": ["ascii", "caf\xe9", "\u20ac", "\U0001f512"],
        "numbers": (0, -7, 1 << 40, 2.5),
        "deque": rotated,
        "set": emptied,
        "dict": {number: str(number) for number in range(300) if number % 3},
        "instances": [Plain(), Slotted(), materialised, own],
    }
    simple = queue.SimpleQueue()
    for item in "abcdefghijk":
        simple.put(item)
    simple.get()
    lock, free, recursive = threading.Lock(), threading.Lock(), threading.RLock()
    shared, entered = multiprocessing.get_context("fork").Lock(), []
    holder = threading.Thread(target=hold, args=(lock, entered), daemon=True)
    holder.start()
    recursive.acquire()
    shared.acquire()
    loop, turn = asyncio.get_running_loop(), asyncio.Lock()
    pending, failed = loop.create_future(), loop.create_future()
    failed.set_exception(KeyError())
    callbacks = [functools.partial(print), functools.partial(print)]
    for callback in callbacks:
        pending.add_done_callback(callback)
    task = asyncio.create_task(wait_inside(turn, pending), name="inside")
    mixed = Mixed()
    await asyncio.sleep(0.1)
    facts = {
        "addresses": {name: id(value) for name, value in locals().items()},
        "callbacks": list(map(id, callbacks)),
        "bases": list(map(id, Mixed.__mro__)),
        "function": id(with_defaults),
        "raising_line": look_up.__code__.co_firstlineno + 1,
        "main": threading.get_ident(),
        "holder": holder.ident,
        "holder_line": sys._current_frames()[holder.ident].f_lineno,
        "task_line": task.get_stack()[0].f_lineno,
    }
    print("ready", json.dumps(facts), flush=True)
    await task


def look_up():
    return {}["lost"]


try:
    look_up()
finally:
    asyncio.run(main())
