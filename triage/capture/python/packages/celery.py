"""Celery's jobs, and their waits for other jobs."""

import time
from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Package, Result, Served, Wait
from triage.capture.python.service.jobs import job_key, on_jobs
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame


def _job(view: View, frame: PyFrame) -> Served | None:
    heap, variables = view.heap, frame.variables
    name, began = heap.text(variables.get("name", 0)), heap.number(variables.get("time_start", 0))
    if not (name and began):
        return None
    age = time.monotonic() - began if view.surroundings.is_live else None
    task = variables.get("task", 0)
    settings = heap.class_attributes(heap.type_of(task)) | heap.attributes(task)
    limits = [settings.get("soft_time_limit", 0), settings.get("time_limit", 0)]
    limits += heap.items(heap.get(variables.get("task_request", 0), "timelimit"))
    identity = heap.text(variables.get("uuid", 0))
    return Served(
        name, identity, age=age, is_job=True, has_time_limit=any(map(heap.number, limits))
    )


def _result(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    heap, result = view.heap, frame.self
    if not heap.is_a(result, "celery.ResultBase"):
        return None
    results = heap.items(heap.get(result, "results")) or (result,)
    ids = [heap.text(heap.get(each, "id")) for each in results]
    return on_jobs(result, "Celery result", ids, heap.number(frame.variables.get("timeout", 0)))


def _in_hand(view: View, result: int) -> Iterator[Claim]:
    yield Result(job_key(view.heap.text(view.heap.get(result, "id"))))


PACKAGE = Package(
    "celery",
    requests={"trace_task": _job},
    waits=dict.fromkeys(("get", "join", "join_native"), _result),
    object_claims={"celery.AsyncResult": _in_hand},
    wrappers={"celery.ResultSet": ("results",)},
)
