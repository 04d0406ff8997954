"""Between an object and what a frame's code calls it."""

from collections.abc import Sequence

from triage.capture.python.vm.frames import PyFrame

_LONGEST_PATH, _MOST_TRIED = 4, 400


def evaluated(frame: PyFrame, path: Sequence[str]) -> int:
    """The object that `a.b.c` is in this frame, as far as plain attributes lead."""
    heap = frame.heap
    obj = frame.variables.get(path[0]) or heap.namespace(frame.globals).get(path[0], 0)
    for name in path[1:]:
        obj = _attributes(frame, obj).get(name, 0)
    return obj


def name_of(frame: PyFrame, wanted: Sequence[int], line: str) -> str | None:
    """A path to one of these objects. Of several, one that this line of source has is best."""
    module, names = frame.heap.namespace(frame.globals), frame.code.names
    paths = [*frame.variables.items(), *((n, module[n]) for n in sorted(names & module.keys()))]
    found: list[str] = []
    for _ in range(_LONGEST_PATH):
        found += (path for path, obj in paths if obj in wanted)
        if best := next((path for path in found if path in line or not line), None):
            return best
        paths = [
            (f"{path}.{name}", value)
            for path, obj in paths[:_MOST_TRIED]
            for name, value in _attributes(frame, obj).items()
            if name in names
        ]
    return next(iter(found), None)


def by_class(frame: PyFrame, path: str) -> str:
    """`self._lock` -> `Pool._lock`, which is the same whatever each frame calls the pool."""
    *to_owner, attribute = path.split(".")
    owner = evaluated(frame, to_owner) if to_owner else 0
    heap = frame.heap
    kind = heap.as_type(owner) if heap.is_a(owner, "type") else heap.type_of(owner)
    if kind.is_native:  # a module or a namespace says less than the name of its variable
        return path
    return f"{kind.name.rpartition('.')[2]}.{attribute}"


def _attributes(frame: PyFrame, obj: int) -> dict[str, int]:
    heap = frame.heap
    kind = heap.as_type(obj) if heap.is_a(obj, "type") else heap.type_of(obj)
    return heap.class_attributes(kind) | heap.attributes(obj)
