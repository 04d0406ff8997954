"""Inputs for the tests of the HTML page."""

import html
import json
import re

from msgspec.structs import replace

from tests.support import diagnosed, gdb_dump
from triage import analyze
from triage.model.snapshot import Frame, Process, Snapshot, Thread

LONG_NAME = "Node<" + ", ".join(f"std::map<Key{n}, Value{n}>" for n in range(120)) + ">::~Node"
LONG_QUERY = "select " + "column, " * 60 + "last_column"


def server(workers=60):
    """Thread n has the id 100 + n and its own argument. Thread 16 has a name, and a long argument."""
    stacks = [
        f'pthread_cond_wait < serve (client={n}, sql="{LONG_QUERY if n == 16 else n}") at /srv/net/serve.c:7 +0'
        for n in range(2, workers + 2)
    ]
    text = gdb_dump("epoll_wait < main", *stacks).replace("serve.c:7 from /opt/app", "serve.c:7")
    return analyze(text.replace('(LWP 116) "app"', '(LWP 116) "flusher"'))


def recursion(depth):
    top = "__lll_lock_wait < pthread_mutex_lock (mutex=0x5000 <Registry::mutex>) < Registry::lookup"
    return analyze(gdb_dump(" < ".join([top, *[LONG_NAME] * depth, "Registry::release", "main"])))


def at_lines(*stacks):
    """As `gdb_dump`, for frames that may be written `f () at a.c:1`."""
    return re.sub(r"( at \S+:\d+) from /opt/app", r"\1", gdb_dump(*stacks))


def relocking(*calls):
    """One thread that asks for its own lock again, beneath these calls."""
    top = "__lll_lock_wait < pthread_mutex_lock (mutex=0x5000 <table_mutex>) < emit () at w.cpp:5"
    return analyze(at_lines(" < ".join([top, *calls, "export_all () at w.cpp:40", "main"])))


def of_threads(*stacks):
    threads = tuple(Thread(100 + n, n, frames=tuple(each)) for n, each in enumerate(stacks, 1))
    return diagnosed(Snapshot((Process(101, threads),)))


def numbered(*numbers):
    return of_threads([Frame(f"step{n}", file="a.c", line=n + 1, number=n) for n in numbers])


def job(stacks, world_size=None):
    """`stacks` has for each rank its Python frames, innermost first, as `file:function:line`."""

    def frame(text):
        file, function, line = text.split(":")
        return Frame(function, file=file, line=int(line), python=True)

    def process(rank, stack):
        main = Thread(1000 + rank, frames=tuple(map(frame, stack)), activity="asleep")
        helper = Thread(5000 + rank, frames=(frame("threading.py:wait:1"),), activity="asleep")
        return Process(1000 + rank, (helper, main), rank=rank, world_size=world_size)

    return diagnosed(Snapshot(tuple(process(*pair) for pair in stacks.items())))


def collective(name, *callers):
    return [f"torch/distributed/distributed_c10d.py:{name}:9", *callers]


def with_threads(diagnosis, change):
    processes = (replace(p, threads=tuple(map(change, p.threads))) for p in diagnosis.processes)
    return replace(diagnosis, processes=tuple(processes))


def embedded(page):
    return json.loads(html.unescape(re.search('<template id="data">(.*)</template>', page)[1]))
