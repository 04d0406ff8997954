"""Which locks, queues and futures an actor could still signal.

From its frames we follow the variables, globals and attributes that its code names, and the code of
every function that we meet on the way. The standard library's code is not followed: it may do
anything to the objects that it was given, and call any of their methods.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from triage.capture.python.objects import primitives
from triage.capture.python.standard.futures import callbacks_of
from triage.capture.python.standard.loops import LOOP, callbacks_in, is_running
from triage.capture.python.view import View
from triage.capture.python.vm import layouts
from triage.capture.python.vm.code import Code
from triage.capture.python.vm.frames import GENERATORS, PyFrame
from triage.capture.python.vm.heap import Type
from triage.hints.budget import Budget
from triage.hints.python_source import VERBS, Signal, Sources, Usage
from triage.hints.python_types import drives_subclasses, is_iterator, is_library_type
from triage.model.snapshot import EXECUTOR, THIS_PROCESS, Action, ObjectRole, ObjectUse

# A descriptor points back at its class, but calls none of it.
_ATOMS = {
    "", "str", "int", "float", "bool", "bytes", "NoneType", "code", "re.Pattern", "frame",
    "getset_descriptor", "member_descriptor",
}  # fmt: skip
_C_DATA = ("_ctypes._SimpleCData", "_ctypes.Array", "_ctypes.Structure")  # multiprocessing.Value
_CONTAINERS = ("dict", "frozendict", "list", "tuple", "set", "frozenset", "collections.deque")
_RECORDS = ("types.SimpleNamespace", "argparse.Namespace", "_thread._local")
_THREADS = ("threading.Thread", "multiprocessing.process.BaseProcess")
# What these were given is run by actors of their own.
_POOLS = ("concurrent.futures._base.Executor", "multiprocessing.pool.Pool")
# Their frames only began what is now running.
_LAUNCHERS = (
    "threading.py", "runpy.py", "runpy>", "contextlib.py", "_bootstrap>", "_bootstrap_external>",
    "asyncio/runners.py", "asyncio/base_events.py", "asyncio/events.py", "futures/thread.py",
    "multiprocessing/process.py", "multiprocessing/spawn.py", "multiprocessing/forkserver.py",
)  # fmt: skip
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__")
_NAMED_WHEN_USED = (*_CONSTRUCTORS, "__enter__", "__aenter__", "__class__", "__dict__")
_REFLECTION = {"getattr", "vars", "globals", "eval", "exec", "methodcaller", "attrgetter"}
_ENDINGS = {"_exit", "kill", "killpg", "abort", "interrupt_main", "raise_signal", "execv", "alarm"}
# The name of one of these stands for some other object.
_STAND_INS = ("property", "_tuplegetter", "NoneType")
_WORDS_SCANNED = 16


class Reached(NamedTuple):
    uses: list[ObjectUse]
    objects: list[int]  # the locks, queues, futures and tasks
    is_whole: bool  # nothing was left out, for lack of steps or because it is native code


def reach(
    view: View,
    sources: Sources,
    frames: Sequence[PyFrame],
    callbacks: Sequence[int],
    most_steps: int,
    budget: Budget,
) -> Reached:
    walk = _Walk(view, sources, most_steps)
    for callee, frame in zip([None, *frames], frames, strict=False):
        walk.enter(frame, callee)
    for callback in callbacks:
        walk.meet(callback, None, True)
    walk.finish(budget)
    return Reached(list(walk.uses()), list(walk.found), walk.is_whole)


class _Walk:
    def __init__(self, view: View, sources: Sources, most: int) -> None:
        self._sources = sources
        self._view, self._heap, self._most = view, view.heap, most
        self._is_library = partial(is_library_type, view)
        self.is_whole, self.steps = True, 0
        self._pending: deque[tuple[int, bool]] = deque()
        self._met: set[tuple[int, bool]] = set()
        self._names: set[str] = set()
        self._unnamed: dict[str, list[int]] = defaultdict(list)  # attributes that no code names yet
        self._called: dict[int, set[str]] = defaultdict(set)  # the names that lead to an object
        self._signals: set[Signal] = set()
        self._stored: set[str] = set()
        self._scanned: set[tuple[int, int]] = set()
        self._pools: set[int] = set()
        self._exposed: set[int] = set()
        self._bound: dict[int, set[str]] = defaultdict(set)  # methods that were handed on
        self.found: dict[int, primitives.Primitive] = {}

    def meet(self, obj: int, name: str | None, in_library: bool) -> None:
        if name:
            self._called[obj].add(name)
        if obj and (obj, in_library) not in self._met:
            self._met.add((obj, in_library))
            self._pending.append((obj, in_library))

    def enter(self, frame: PyFrame, callee: PyFrame | None) -> None:
        """A frame that is under way."""
        if self._view.is_standard(frame):
            is_timer = (
                self._heap.is_a(frame.self, "threading.Timer") and frame.code.name[-3:] == "run"
            )
            if is_timer or not frame.code.file.endswith(_LAUNCHERS):
                for value in frame.variables.values():
                    self.meet(value, None, True)
            return
        usage = self._sources.usage_ahead(
            frame.code, frame.line, callee.code.short_name if callee else None
        )
        self._use(usage, frame.code, frame.globals)
        implied = {"self", *(list(frame.variables)[:1] if "super" in usage.names else ())}
        for name, value in frame.variables.items():
            is_named = usage.variables is None or name in usage.variables or name in implied
            if self._heap.is_a(value, LOOP):  # it may have handed work to that loop already
                self._pools.add(value)
            if is_named or self._has_method(value, "__del__"):
                self.meet(value, name, False)
        operands = filter(self._may_be_operand, frame.stack)
        for value in (*(entered.manager for entered in frame.entered), *operands):
            self.meet(value, None, False)
        for entered in frame.entered:
            self._bound[primitives.lock_behind(self._heap, entered.manager)].add("release")

    def _may_be_operand(self, obj: int) -> bool:
        """The stack also has stale slots. Of a function, those would bring back finished calls."""
        kind = self._heap.type_of(obj)
        is_instance = not (self._is_library(kind) or kind.is_native or kind.flags & layouts.IS_TYPE)
        return is_instance or is_iterator(kind) or bool(primitives.primitive_of(self._heap, obj))

    def _has_method(self, obj: int, name: str) -> bool:
        kind = self._heap.type_of(obj)
        return not self._is_library(kind) and name in self._heap.class_attributes(kind)

    def finish(self, budget: Budget) -> None:
        while self._pending and self.steps < self._most and budget.has_time():
            self.steps += 1
            self._visit(*self._pending.popleft())
        self.is_whole &= not self._pending

    def uses(self) -> Iterator[ObjectUse]:
        heap = self._heap
        known = {
            name
            for obj, names in self._called.items()
            if not (heap.type_of(obj).name.endswith(_STAND_INS) or self._has_method(obj, "__get__"))
            for name in names
        }
        known -= self._stored
        signals = sorted(
            self._signals, key=lambda s: (not s.certain, s.receiver is None, s.function)
        )
        for obj, primitive in self.found.items():
            if key := primitives.key_of(self._view, obj):
                names = self._called[obj]
                meant = [s for s in signals if s.receiver in names or s.receiver not in known]
                yield ObjectUse(key, "has")
                for action in primitive.actions:
                    yield from self._ability(obj, key, action, meant)
        yield from (
            ObjectUse(EXECUTOR + self._view.key(each), "has") for each in self._pools if each
        )
        if self._names & _ENDINGS:
            yield ObjectUse(THIS_PROCESS, "may", "end")

    def _ability(self, obj: int, key: str, action: Action, meant: list[Signal]) -> list[ObjectUse]:
        heap = self._heap
        handed_on = any(action in VERBS.get(verb, ()) for verb in self._bound[obj])
        is_open_to_all = obj in self._exposed and not heap.is_a(obj, *primitives.TASKS)
        if handed_on or is_open_to_all or heap.is_a(obj, *primitives.FILES):
            return [ObjectUse(key, "can", action)]
        for signal in (each for each in meant if action in VERBS[each.verb]):
            # Many objects have a `close`, a `send` or a `wait`.
            is_named = signal.receiver in self._called[obj] or not self._called[obj]
            is_common = signal.verb in ("close", "shutdown", "send", "wait", "reset", "cancel")
            if signal.verb in ("close", "send") and not heap.is_a(obj, primitives.CONNECTION):
                continue
            role: ObjectRole = "can" if signal.certain and (is_named or not is_common) else "may"
            return [ObjectUse(key, role, action, function=signal.function)]
        return [ObjectUse(key, "may", action)] if self._names & _REFLECTION else []

    def _visit(self, obj: int, in_library: bool) -> None:
        heap, kind = self._heap, self._heap.type_of(obj)
        if kind.name in _ATOMS or heap.is_a(obj, *_C_DATA):
            return
        if primitive := primitives.primitive_of(heap, obj):
            self._visit_primitive(obj, primitive, in_library)
        elif kind.name == "lazy_import":  # from 3.15; what it will stand for is not loaded yet
            self.is_whole = False
        elif kind.name == "function":
            self._visit_function(obj)
        elif target := heap.bound_to(obj):
            self._visit_method(obj, target)
        elif kind.name in GENERATORS:
            for frame in self._view.frames.awaiting(obj):
                self.enter(frame, None)
        elif heap.is_a(obj, "module"):
            self._visit_module(obj)
        elif kind.flags & layouts.IS_TYPE:
            self._visit_class(heap.as_type(obj), in_library, is_called=True)
        elif heap.is_a(obj, LOOP):
            self._pools.add(obj)
            for callback in () if is_running(heap, obj) else callbacks_in(heap, obj):
                self.meet(callback, None, True)
        elif heap.is_a(obj, *_POOLS):
            self._pools.add(heap.get(obj, "_work_queue"))
        else:
            self._visit_instance(obj, kind, in_library)

    def _visit_primitive(self, obj: int, primitive: primitives.Primitive, in_library: bool) -> None:
        heap, kind = self._heap, self._heap.type_of(obj)
        self.found[obj] = primitive
        self._exposed.update([obj] * in_library)
        inner: list[int] = []
        if "put" in primitive.actions:
            inner += primitives.queued_items(heap, obj, self._most + 1)
            inner += (heap.get(obj, name) for name in ("_rlock", "_wlock"))
        elif "resolve" in primitive.actions:
            for callback in callbacks_of(heap, obj):
                self.meet(callback, None, True)
        for each in inner:
            self.meet(each, None, False)
        if (lock := primitives.lock_behind(heap, obj)) not in (0, obj):
            self._called[lock] |= self._called[obj]
            self.meet(lock, None, in_library)
        if not self._is_library(kind):
            self._by_name(heap.attributes(obj))
            self._visit_class(kind, True, is_called=False)

    def _visit_function(self, function: int) -> None:
        heap, code = self._heap, self._view.frames.code(self._heap.code_of(function))
        if code is None:
            return
        is_standard = self._view.interpreter.is_standard(code.file)
        cells = heap.items(heap.member(function, "__closure__"))
        free = code.variables[len(code.variables) - len(cells) :]
        for (name, _), cell in zip(free, cells, strict=False):
            self.meet(heap.field(cell), name, is_standard)
        if not is_standard:
            for default in heap.defaults_of(function):
                self.meet(default, None, False)
            self._use(self._sources.usage(code), code, heap.member(function, "__globals__"))

    def _visit_method(self, method: int, target: int) -> None:
        heap = self._heap
        code = self._view.frames.code(heap.code_of(method))
        is_standard = code is None or self._view.interpreter.is_standard(code.file)
        self.meet(heap.member(method, "__func__"), None, False)
        self._bound[target].add(heap.method_name(method) or "")
        self._bound[primitives.lock_behind(heap, target)].add(heap.method_name(method) or "")
        self.meet(target, None, is_standard and not primitives.primitive_of(heap, target))

    def _visit_module(self, module: int) -> None:
        heap = self._heap
        name, file = (heap.text(heap.get(module, each)) or "" for each in ("__name__", "__file__"))
        if self._view.interpreter.is_standard_module(name):
            return
        if file.endswith(".so"):
            self.is_whole = False  # it may keep callbacks where we cannot see them
        else:
            self._by_name(heap.attributes(module))

    def _visit_class(self, kind: Type, in_library: bool, is_called: bool) -> None:
        if self._is_library(kind):
            return
        bases = [self._heap.as_type(each) for each in self._heap.bases_of(kind)]
        self.is_whole &= all(self._is_library(base) or not base.is_native for base in bases)
        is_driven = any(drives_subclasses(self._view, base) for base in bases)
        starts = (*_CONSTRUCTORS, *["run"] * any(base.name in _THREADS for base in bases))
        for base in (base for base in bases if not (base.is_native or self._is_library(base))):
            members = self._heap.namespace(base.namespace)
            self._by_name(members)
            for name, value in members.items():
                is_implicit = name.endswith("__") and name not in _NAMED_WHEN_USED
                is_exposed = (in_library or is_driven) and name not in _CONSTRUCTORS
                if is_implicit or is_exposed or (is_called and name in starts):
                    self.meet(value, name, False)

    def _visit_instance(self, obj: int, kind: Type, in_library: bool) -> None:
        heap, attributes = self._heap, self._heap.attributes(obj)
        if heap.is_a(obj, *_THREADS) and not heap.is_a(obj, "threading.Timer"):
            has_started = heap.get(obj, "_ident") or heap.get(obj, "_popen")
            self._learn(set() if has_started else {"run", "_target", "_args", "_kwargs"})
            self._by_name(attributes if not has_started else _without_job(attributes))
            self._visit_class(kind, False, is_called=False)
            return
        is_plain = heap.is_a(obj, *_CONTAINERS)
        held = heap.items(obj, self._most + 1) if is_plain else ()
        for value in (*held, *(each for pair in heap.pairs(obj, self._most + 1) for each in pair)):
            self.meet(value, None, in_library)
        self._visit_class(kind, in_library, is_called=False)
        bases = list(map(heap.as_type, heap.bases_of(kind)))
        is_driven = any(drives_subclasses(self._view, base) for base in bases)
        is_librarys = self._is_library(kind) or is_driven
        if not is_librarys or heap.is_a(obj, *_RECORDS):
            self._by_name(attributes)
        else:
            for name, value in attributes.items():
                self.meet(value, name, not kind.is_native or in_library)
        # An iterator, a cell, a partial: any word of its C struct may be an object.
        native = next((each for each in bases if each.is_native), kind)
        count = min((native.size - heap.header) // 8, _WORDS_SCANNED)
        count = 0 if is_plain else 1 if "weakref" in native.name else count
        for word in heap.words(obj + heap.header, count):
            self.meet(word, None, in_library)

    def _use(self, usage: Usage, code: Code, globals_: int) -> None:
        self._signals |= usage.signals
        self._stored |= usage.stored
        self._learn(set(usage.names))
        module = self._heap.namespace(globals_)
        for name in usage.names & module.keys():
            self.meet(module[name], name, False)
        self.is_whole &= not usage.names & {"eval", "exec", "globals", "import_module"}
        for imported in usage.names - module.keys():  # by a statement inside the function
            self.meet(self._view.interpreter.module(imported), None, False)
        # With a source, what is written inside a function is part of its usage.
        for address in code.nested if usage.variables is None else ():
            if (address, globals_) not in self._scanned and (
                inner := self._view.frames.code(address)
            ):
                self._scanned.add((address, globals_))
                self._use(self._sources.usage(inner), inner, globals_)

    def _learn(self, names: set[str]) -> None:
        self._names |= names
        wanted = list(self._unnamed) if names & _REFLECTION else names & self._unnamed.keys()
        for name in wanted:
            for value in self._unnamed.pop(name):
                self.meet(value, name, False)

    def _by_name(self, attributes: dict[str, int]) -> None:
        reflects = bool(self._names & _REFLECTION)
        for name, value in attributes.items():
            if name in self._names or (reflects and not name.endswith("__")):
                self.meet(value, name, False)
            elif not name.endswith("__") or name in _NAMED_WHEN_USED:
                self._unnamed[name].append(value)


def _without_job(attributes: dict[str, int]) -> dict[str, int]:
    return {
        name: v for name, v in attributes.items() if name not in ("_target", "_args", "_kwargs")
    }
