"""A job waits for another job, which only its own worker could run. A healthy pool has two."""

import os
import sys
import time
from urllib.request import urlopen

from stage import HEALTHY, PAUSE, TABLE, play, ready, upstream

WORKERS = 2 if HEALTHY else 1
REDIS = f"redis://127.0.0.1:{os.environ['REDIS_PORT']}"


def celery_with(wait_for):
    from celery import Celery, signals

    app = Celery(broker=REDIS, backend=REDIS)
    app.conf.task_default_queue = TABLE

    @app.task(name="render")
    def render():
        time.sleep(PAUSE)

    @app.task(name="statement")
    def statement(is_first=False):
        if is_first:
            print("ready", file=sys.__stdout__, flush=True)
        wait_for(render.delay())
        statement.delay()

    signals.worker_ready.connect(lambda **_: statement.delay(True), weak=False)
    alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    app.worker_main(["--quiet", "worker", f"--concurrency={WORKERS}", "-n", TABLE, *alone])


def celery_subtask():
    def collect(result):
        return result.get(disable_sync_subtasks=False)

    celery_with(collect)


def celery_polled():
    def poll(result):
        while not result.ready():
            time.sleep(0.7)

    celery_with(poll)


def dask_subtask():
    from distributed import Client, get_client

    def statement():
        return get_client().submit(time.sleep, PAUSE, pure=False).result()

    settings = {"n_workers": 1, "threads_per_worker": WORKERS, "dashboard_address": None}
    client = Client(processes=False, **settings)
    ready()
    while True:
        client.submit(statement, pure=False).result()


def statement(url):
    return urlopen(url).read()


def rq_job():
    """This one waits for an upstream. A healthy worker has finished it, and is idle."""
    import redis
    from rq import Queue, Worker

    queue = Queue(TABLE, connection=redis.Redis.from_url(REDIS))
    queue.enqueue("jobs.statement", upstream() + ("/quick" if HEALTHY else "/silent"))
    ready()
    Worker([queue], connection=queue.connection).work(logging_level="ERROR")


if __name__ == "__main__":
    play(globals())
