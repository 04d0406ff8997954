"""The PGconn inside a compiled object of psycopg's."""

from functools import lru_cache

from triage.capture.databases import libpq
from triage.capture.python.packages.package import Session
from triage.capture.python.view import View
from triage.names import base_name


def session_in(view: View, wrapper: int, driver: str) -> Session | None:
    """No field of the wrapper has a name, so each is tried. A PGconn has an open socket."""
    for layout in _layouts(view, driver):
        for field in view.heap.fields(wrapper):
            is_malloced = field and not field % 16 and not view.heap.type_of(field).name
            found = libpq.connection_at(field, layout, view.heap.memory) if is_malloced else None
            if found and view.surroundings.target_of(found.descriptor).startswith("socket:"):
                return Session(
                    "PostgreSQL",
                    found.descriptor,
                    found.is_busy,
                    found.in_transaction,
                    found.backend,
                )
    return None


@lru_cache(maxsize=8)
def _layouts(view: View, driver: str) -> list[libpq.Layout]:
    """A process may have several copies of libpq. A wheel's driver uses the one that it bundles."""
    loaded = [
        m
        for m in view.interpreter.image.modules
        if base_name(m.path).startswith(("libpq.", "libpq-"))
    ]
    bundled = [module for module in loaded if f"/{driver}_binary.libs/" in module.path]
    return list(filter(None, (libpq.layout_of(m, view.heap.memory) for m in bundled or loaded)))
