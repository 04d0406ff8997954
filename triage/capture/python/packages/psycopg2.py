"""psycopg2's connections. It has no Python frame while it waits."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Claim, Package
from triage.capture.python.service.pgconn import session_in
from triage.capture.python.view import View


def _session(view: View, connection: int) -> Iterator[Claim]:
    if session := session_in(view, connection, "psycopg2"):
        yield session


def _of_cursor(view: View, cursor: int) -> Iterator[Claim]:
    heap = view.heap
    if session := session_in(view, heap.member(cursor, "connection"), "psycopg2"):
        statement = heap.data(heap.member(cursor, "query")).decode(errors="replace")
        yield session._replace(statement=statement)


PACKAGE = Package(
    "psycopg2",
    object_claims={
        "psycopg2.extensions.connection": _session,
        "psycopg2.extensions.cursor": _of_cursor,
    },
)
