"""A wait for other jobs of a task queue."""

from collections.abc import Iterable

from triage.capture.python.packages.package import OnObject
from triage.capture.python.view import digest
from triage.model.service import JOB
from triage.model.snapshot import Awaited

_MOST_PARTS = 200


def job_key(identity: object) -> str:
    return f"{JOB}{digest(identity):x}"


def on_jobs(subject: int, label: str, ids: Iterable[object], timeout: float | None) -> OnObject:
    """Any worker on any machine may run them, and the package polls for their results."""
    parts = tuple(map(job_key, ids))[:_MOST_PARTS]
    awaited = Awaited(
        "future",
        job_key(parts),
        label,
        "resolve",
        timed=timeout is not None,
        timeout=timeout,
        parts=parts,
        external=True,
    )
    return OnObject(subject, awaited, attempt=parts)
