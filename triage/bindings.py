"""The names that the authors of Cython and PyO3 functions wrote, from the generated symbols."""

import re

# The prefixes of Cython/Compiler/Naming.py: a `def`'s wrapper and body, a `cdef`, a generator's
# body, a property and a type's slots.
_CYTHON = re.compile(
    r"__pyx_(?:fuse_[\d_]+__pyx_)?(?P<kind>pw|pf|f|gb|[gs]etprop|tp_(?:dealloc|clear|new|finalize))_"
    r"(?P<path>\d\w*)"
)
_SLOTS = {
    "tp_dealloc": "__dealloc__",
    "tp_clear": "__dealloc__",
    "tp_new": "__cinit__",
    "tp_finalize": "__del__",
}
_NUMBERED = re.compile(r"(\d{1,3})(\D\w*)")
_PYO3 = re.compile(
    r"(?:(?P<type>[A-Z]\w*)>?::)?__py(?:function_(?P<function>\w+)|method_(?P<method>\w+?)__)(?:::.*)?$"
)


def name_as_written(symbol: str, module: str) -> str | None:
    """`module` is the file's name, where it is known."""
    if cython := _CYTHON.fullmatch(symbol):
        return _of_cython(cython["kind"], cython["path"], module.partition(".")[0])
    if pyo3 := _PYO3.search(symbol[-300:]):
        return pyo3["function"] or ".".join(filter(None, [pyo3["type"], pyo3["method"]]))
    return None


def _of_cython(kind: str, path: str, module: str) -> str:
    """`2av_5codec_7Context_17close` -> `Context.close`. Each scope has its length before it."""
    scopes: list[str] = []
    while found := _NUMBERED.fullmatch(path):
        length, rest = int(found[1]), found[2]
        after = rest[length + 1 :]
        # A wrapper's own name always has a count before it, which can look like a length.
        lacks_count = kind == "pw" and not after[:1].isdigit()
        # So has a body's, unless it is the first of its scope. Those counts are even.
        is_count = kind == "pf" and scopes and length % 2 == 0 and not after[:1].isdigit()
        is_scope = rest[:1].isupper() or rest[:length] == module or not is_count
        if rest[length : length + 1] != "_" or not after or lacks_count or not is_scope:
            path = rest
            break
        scopes.append(rest[:length])
        path = after
    if kind in _SLOTS:
        return f"{path}.{_SLOTS[kind]}"
    classes = [
        scope for scope in scopes[-1:] if scope.lstrip("_")[:1].isupper() and scope != module
    ]
    if path in ("__get__", "__set__") and scopes[1:]:  # of a property
        return ".".join(scopes[-2:])
    return ".".join([*classes, path])
