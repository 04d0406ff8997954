"""urllib3's pools, which requests uses. Only one with `block=True` makes callers wait."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Loan, OnPool, Package, Wait, calls
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    capacity = view.heap.integer(view.heap.get(frame.self, "pool.maxsize"))
    return OnPool(frame.self, capacity) if calls(seen, frame, "get") else None


def _in_use(view: View, frame: PyFrame) -> Iterator[Claim]:
    if connection := view.heap.some(frame.variables.get("conn", 0)):
        yield Loan(frame.self, connection)


def _of_response(view: View, response: int) -> Iterator[Claim]:
    if connection := view.heap.get(response, "_connection"):
        yield Loan(view.heap.get(response, "_pool"), connection)


PACKAGE = Package(
    "urllib3",
    waits={"_get_conn": _dry},
    frame_claims={"urlopen": _in_use},
    object_claims={"urllib3.HTTPResponse": _of_response},
    wrappers={"requests.Response": ("raw",)},
    leases=("urllib3.HTTPResponse",),
)
