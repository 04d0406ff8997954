"""Tornado's requests."""

import time

from triage.capture.python.packages.package import Package, Served
from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame


def _request(view: View, frame: PyFrame) -> Served | None:
    heap, handler = view.heap, frame.self
    method, path = (heap.text(heap.get(handler, f"request.{name}")) for name in ("method", "path"))
    began = heap.number(heap.get(handler, "request._start_time"))
    if not (method and path and began):
        return None
    has_written = heap.integer(heap.get(handler, "_headers_written"))
    age = time.time() - began if view.surroundings.is_live else None
    return Served(f"{method} {path}", began, age=age, is_stream=bool(has_written))


PACKAGE = Package("tornado", requests={"_execute": _request})
