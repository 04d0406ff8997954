"""psycopg 3's connections."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Loan, Package
from triage.capture.python.service.pgconn import session_in
from triage.capture.python.view import View


def _session(view: View, connection: int) -> Iterator[Claim]:
    """Without its compiled part, psycopg has the PGconn in a pointer of ctypes'."""
    heap = view.heap
    pgconn = heap.get(connection, "pgconn")
    if session := session_in(view, heap.get(pgconn, "_pgconn_ptr") or pgconn, "psycopg"):
        yield session
    if pool := heap.get(connection, "_pool"):  # psycopg_pool sets it while it is lent
        yield Loan(pool, connection)


PACKAGE = Package(
    "psycopg",
    object_claims={"psycopg.BaseConnection": _session},
    wrappers={"psycopg.BaseCursor": ("_conn",), "psycopg.BaseTransaction": ("_conn",)},
    statements=dict.fromkeys(("execute", "executemany"), "query"),
)
