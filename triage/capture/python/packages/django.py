"""The way from Django's transactions and cursors to the driver's connection."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Package
from triage.capture.python.view import View


def _of_atomic(view: View, atomic: int) -> Iterator[int]:
    """`atomic` only has a database's alias, but that connection lists the blocks that it is in."""
    heap = view.heap
    handler = view.interpreter.module_globals("django.db").get("connections", 0)
    for local in heap.per_thread(heap.get(handler, "_connections._storage")):
        for _, database in heap.pairs(local):
            if atomic in heap.items(heap.get(database, "atomic_blocks")):
                yield database


PACKAGE = Package(
    "django",
    wrappers={
        "django.Atomic": _of_atomic,
        "django.CursorWrapper": ("db",),
        "django.BaseDatabaseWrapper": ("connection",),
    },
    statements=dict.fromkeys(("_execute", "_executemany"), "sql"),
)
