"""The native functions that a Python frame may be calling, by the names that Python knows."""

from collections.abc import Iterator
from itertools import dropwhile
from typing import NamedTuple

from triage.capture.python.vm.frames import PyFrame

_DESCRIPTORS_METHOD = 24  # PyMethodDescrObject.d_method
# nanobind's nb_func has its vectorcall here, and its nb_bound_method the function. The record with
# the name follows, at an offset that differs between versions.
_NANOBINDS_CALL, _NANOBINDS_WORDS = 8, 24


class NativeCallable(NamedTuple):
    name: str
    address: int  # of code in the module that has it


def native_callables(frame: PyFrame) -> Iterator[NativeCallable]:
    """Its value stack has the one that it calls, but also pending and finished ones."""
    heap = frame.heap
    for obj in frame.stack:
        if heap.is_a(obj, "method", "instancemethod"):
            obj = heap.field(obj)
        elif heap.type_of(obj).name.endswith("nb_bound_method"):
            obj = heap.field(obj, _NANOBINDS_CALL)
        kind = heap.type_of(obj).name
        if kind.endswith(("nb_func", "nb_method")):
            words = heap.words(obj + heap.header, _NANOBINDS_WORDS)
            # Its signature comes before its name, and what lies before that may be left over.
            texts = dropwhile(lambda text: not text.startswith("("), map(heap.c_text, words))
            if name := next((text for text in texts if text in frame.code.names), None):
                yield NativeCallable(name, heap.field(obj, _NANOBINDS_CALL))
        elif kind.endswith(("function_or_method", "method_descriptor", "builtin_method")):
            # PyMethodDef: ml_name and ml_meth
            method = heap.field(obj, _DESCRIPTORS_METHOD if kind == "method_descriptor" else 0)
            name_at, address = heap.memory.unpack("2Q", method)
            if name := heap.c_text(name_at):
                yield NativeCallable(name, address)
