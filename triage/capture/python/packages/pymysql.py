"""PyMySQL's connections, which aiomysql's are modelled on."""

from collections.abc import Iterator

from triage.capture.python.objects.sockets import descriptor_behind
from triage.capture.python.packages.package import Claim, Package, Session
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame

_IN_TRANSACTION = 1  # SERVER_STATUS_IN_TRANS, which only an OK packet brings


def session_of(view: View, connection: int, is_busy: bool = False) -> Iterator[Claim]:
    heap = view.heap
    stream = heap.get(connection, "_writer._transport") or connection
    if (descriptor := descriptor_behind(heap, stream)) is None:
        return
    status = heap.integer(heap.get(connection, "server_status")) or 0
    # Without autocommit a SELECT opens a transaction too, and its answer does not say so.
    has_read = heap.get(connection, "_result.rows") and not heap.integer(
        heap.get(connection, "autocommit_mode")
    )
    thread_id = next(iter(heap.items(heap.get(connection, "server_thread_id"))), 0)
    in_transaction = bool(status & _IN_TRANSACTION or has_read)
    yield Session("MySQL", descriptor, is_busy, in_transaction, heap.integer(thread_id))


def awaited_session(view: View, frame: PyFrame) -> Iterator[Claim]:
    return session_of(view, frame.self, is_busy=True)


PACKAGE = Package(
    "pymysql",
    frame_claims=dict.fromkeys(("_read_query_result", "_read_ok_packet"), awaited_session),
    object_claims={"pymysql.Connection": session_of},
    wrappers={"pymysql.Cursor": ("connection",)},
    statements={"execute": "query"},
)
