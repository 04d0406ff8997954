"""aiomysql's connections and pools."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Loan, OnPool, Package, Wait, calls
from triage.capture.python.packages.pymysql import awaited_session, session_of
from triage.capture.python.view import ActorSample, View
from triage.capture.python.vm.frames import PyFrame

_ACQUIRED = "aiomysql._PoolAcquireContextManager"


def _dry(view: View, frame: PyFrame, seen: ActorSample) -> Wait | None:
    lent = view.heap.items(view.heap.get(frame.self, "_used"))
    return OnPool(frame.self, len(lent)) if calls(seen, frame, "wait") else None


def _lent(view: View, manager: int) -> Iterator[Claim]:
    if connection := view.heap.get(manager, "_conn"):
        yield Loan(view.heap.get(manager, "_pool"), connection)


PACKAGE = Package(
    "aiomysql",
    waits={"_acquire": _dry},
    frame_claims=dict.fromkeys(("_read_query_result", "_read_ok_packet"), awaited_session),
    object_claims={"aiomysql.Connection": session_of, _ACQUIRED: _lent},
    wrappers={
        _ACQUIRED: ("_conn",),
        "aiomysql._ContextManager": ("_obj",),
        "aiomysql.Cursor": ("_connection",),
    },
    statements={"execute": "query"},
)
