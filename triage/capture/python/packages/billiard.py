"""The workers of billiard's pool, which is Celery's pool of processes."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Package, Worker
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame


def _worker(view: View, frame: PyFrame) -> Iterator[Claim]:
    yield Worker(f"workers of {view.surroundings.parent}")


PACKAGE = Package("billiard", frame_claims={"workloop": _worker})
