"""psycopg 3's pools."""

from triage.capture.python.packages.package import OnPool, Package, Wait, calls
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    """A pool that may still grow is waiting for the database to let it connect."""
    heap, pool = view.heap, frame.self
    size, most = (heap.integer(heap.get(pool, name)) for name in ("_nconns", "_max_size"))
    return OnPool(pool, size if size == most else None) if calls(seen, frame, "wait") else None


PACKAGE = Package("psycopg_pool", waits={"getconn": _dry, "_getconn_unchecked": _dry})
