"""Attaches 20 times each to ten healthy services under traffic.

python -m scripts.check_services

None may be called deadlocked, at most 5% stalled, and no request may fail.
"""

import sys
import tempfile
from collections import Counter

from samples.hang import running
from samples.services import command
from samples.services.backends import backends
from tests.support import report

ATTACHES = 20
SCENES = {
    "servers": (
        "gunicorn_processes", "gunicorn_threads", "gunicorn_greenlets", "uvicorn_threads",
        "uvicorn_uvloop", "aiohttp_server", "grpc_server",
    ),
    "databases": ("psycopg_and_a_lock", "sqlalchemy_async"),
    "jobs": ("celery_subtask",),
}  # fmt: skip


def verdicts_on(file, scene, environment):
    """A client whose request fails says so, with a traceback."""
    arguments = command(file, scene, healthy=True)
    with tempfile.TemporaryFile("w+") as log:
        with running(arguments, 1, env=environment, stderr=log) as service:
            verdicts = Counter(report("attach", service.pid)["verdict"] for _ in range(ATTACHES))
            log.seek(0)
            verdicts["failed"] = log.read().count("Traceback") + (service.poll() is not None)
        print(f"{scene}: {dict(verdicts)}", flush=True)
    return verdicts


if __name__ == "__main__":
    total = Counter()
    with backends() as environment:
        for file, scenes in SCENES.items():
            for scene in scenes:
                total += verdicts_on(file, scene, environment)
    print(dict(total))
    sys.exit(bool(total["deadlock"] or total["failed"] or total["stalled"] > 0.05 * total.total()))
