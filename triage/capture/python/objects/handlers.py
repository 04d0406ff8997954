"""Code that runs though no caller names it: signal handlers, and the standard library's hooks."""

import struct
from itertools import pairwise

from triage.capture.python.view import View
from triage.capture.python.vm.frames import PyFrame

_SIGNALS = 65  # Py_NSIG
_UNUSED_RUN = 12  # the last real-time signals, which hardly any program handles
_HOOKS = {
    "sys": ("stdout", "stderr", "excepthook", "unraisablehook"),
    "threading": ("excepthook",),
    "logging": ("_handlerList",),
    "warnings": ("showwarning",),
}


def hooks(view: View) -> list[int]:
    """Any thread may run these, when it prints, logs, fails or frees an object."""
    heap, module = view.heap, view.interpreter.module_globals
    finalisers = heap.class_attributes(heap.as_type(module("weakref").get("finalize", 0)))
    found = [module(name).get(hook, 0) for name, its_hooks in _HOOKS.items() for hook in its_hooks]
    return [*found, finalisers.get("_registry", 0)]


def installed_handlers(view: View) -> list[int] | None:
    """signalmodule.c has an array of (tripped, function) with no symbol, so we find it by shape."""
    heap, names = view.heap, view.interpreter.module_globals("_signal")
    if not (default := names.get("SIG_DFL")):
        return None
    unused = struct.pack("<2Q", 0, default)
    for start, data in view.interpreter.binary.variables():
        if (last := data.rfind(unused * _UNUSED_RUN)) < 0:
            continue
        end = start + last + len(unused) * _UNUSED_RUN
        functions = heap.words(end - len(unused) * _SIGNALS, 2 * _SIGNALS)[1::2]
        if functions and not functions[0] and all(heap.type_of(f).name for f in functions[1:]):
            plain = (0, default, names.get("SIG_IGN"), names.get("default_int_handler"))
            return [
                each for each in dict.fromkeys(functions) if heap.some(each) and each not in plain
            ]
    return None


def runs_handler(frame: PyFrame) -> bool:
    """A handler is called from native code, with a number and the frame that it interrupted."""
    heap = frame.heap
    if not frame.is_entry or heap.layout.objects is None:
        return False
    values = list(frame.variables.values())[:4]
    arguments = [each for value in values for each in heap.items(value, 2) or (value,)]
    pairs = pairwise(arguments)
    return any(heap.is_a(first, "int") and heap.is_a(second, "frame") for first, second in pairs)
