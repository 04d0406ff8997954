"""RQ's jobs."""

from triage.capture.python.packages.package import Package, Served
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame


def _job(view: View, frame: PyFrame) -> Served | None:
    heap, job = view.heap, frame.variables.get("job", 0)
    name = heap.text(heap.get(job, "_func_name"))
    identity = heap.text(heap.get(job, "_id") or heap.get(job, "id"))
    return Served(name, identity, is_job=True) if name else None


PACKAGE = Package("rq", requests={"perform_job": _job})
