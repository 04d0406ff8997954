"""Dask's tasks, the waits for their results, and its workers' threads."""

import re
from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Package, Served, Wait, Worker, calls
from triage.capture.python.service.jobs import on_jobs
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame

_FUTURE = "distributed.Future"
_TOKEN = re.compile(r"-[0-9a-f-]{32,}$")  # a key ends in a hash of the arguments, or in a UUID


def _task(view: View, frame: PyFrame) -> Served | None:
    key = _text_of(view, frame.variables.get("key", 0))
    return Served(_TOKEN.sub("", key), key, is_job=True) if key else None


def _text_of(view: View, key: int) -> str | None:
    """A key is a string, or a tuple that begins with one."""
    return view.heap.text(next(iter(view.heap.items(key, 1)), key))


def _results(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    heap, variables = view.heap, frame.variables
    given = variables.get("futures") or variables.get("fs") or frame.self
    futures = [each for each in (given, *heap.items(given)) if heap.is_a(each, _FUTURE)]
    if not (futures and calls(seen, frame, "sync")):
        return None
    keys = [_text_of(view, heap.get(future, "key")) for future in futures]
    return on_jobs(given, "Dask result", keys, heap.number(variables.get("timeout", 0)))


def _worker(view: View, frame: PyFrame) -> Iterator[Claim]:
    yield Worker(view.key(frame.variables.get("work_queue", 0)))


PACKAGE = Package(
    "distributed",
    requests={"_run_task": _task, "apply_function": _task},
    waits=dict.fromkeys(("result", "gather", "wait"), _results),
    frame_claims={"_worker": _worker},
)
