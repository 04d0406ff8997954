"""What a request keeps in Flask's context: `g`, and Flask-SQLAlchemy's session."""

from collections.abc import Iterator

from triage.capture.python.packages.package import Package
from triage.capture.python.view import View


def _of_request(view: View, context: int) -> Iterator[int]:
    """A request's context has pushed an application's, and lists it beside a token."""
    heap = view.heap
    for entry in heap.items(heap.get(context, "_cv_tokens")):
        yield from heap.items(entry)[1:]


def _of_application(view: View, context: int) -> Iterator[int]:
    heap = view.heap
    yield from heap.attributes(heap.get(context, "g")).values()
    extension = heap.namespace(heap.get(context, "app.extensions")).get("sqlalchemy", 0)
    sessions = heap.pairs(heap.get(extension, "session.registry.registry"))
    yield from (session for scope, session in sessions if heap.integer(scope) == context)


PACKAGE = Package(
    "flask", wrappers={"flask.RequestContext": _of_request, "flask.AppContext": _of_application}
)
