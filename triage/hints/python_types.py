"""What the search of references needs to know of a Python type."""

from triage.capture.python.view import View
from triage.capture.python.vm.heap import Type

# Bases whose own methods call none of the subclass's, or only those that a caller names too.
_PASSIVE = {"abc", "typing", "enum", "collections", "contextlib", "threading", "multiprocessing"}


def is_library_type(view: View, kind: Type) -> bool:
    """Whether it is built in or the standard library's, whose code is not followed."""
    package, dot, _ = kind.name.partition(".")
    is_builtin = kind.is_native and not dot
    is_standard = bool(dot) and view.interpreter.is_standard_module(package)
    return is_builtin or (is_standard and package not in ("ctypes", "_ctypes"))


def drives_subclasses(view: View, base: Type) -> bool:
    is_passive = base.name.partition(".")[0] in _PASSIVE
    return is_library_type(view, base) and not (base.is_native or is_passive)


def is_iterator(kind: Type) -> bool:
    return kind.name.endswith(("iterator", "generator")) or kind.name in ("enumerate", "zip", "map")
