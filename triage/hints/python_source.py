"""What a function's code does, or still has to do from a line on: the names and signals it uses.

The code object gives the names. Its source, where that is here and fits it, also says which
object each signal goes to, and which statements are behind a frame for good.
"""

import ast
import warnings
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from triage.capture.python.vm.code import Code
from triage.model.snapshot import Action
from triage.sourcefile import source_lines

VERBS: dict[str, tuple[Action, ...]] = {
    "release": ("release",),
    "set": ("set",),
    **dict.fromkeys(("notify", "notify_all", "notifyAll"), ("notify",)),
    **dict.fromkeys(("put", "put_nowait", "send", "send_bytes", "send_nowait"), ("put",)),
    **dict.fromkeys(
        ("get", "get_nowait", "recv", "recv_bytes", "receive", "receive_nowait"), ("get",)
    ),
    "close": ("put", "get"),
    "shutdown": ("put", "get", "task_done"),
    "task_done": ("task_done",),
    **dict.fromkeys(("set_result", "set_exception"), ("resolve",)),
    "cancel": ("resolve", "cancel"),
    **dict.fromkeys(("wait", "abort", "reset"), ("arrive",)),
}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (
    ast.While, ast.For, ast.AsyncFor, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
)  # fmt: skip
_SUSPENDS = (ast.Await, ast.AsyncFor, ast.AsyncWith, ast.Yield, ast.YieldFrom)
_OF_WITH = ("__enter__", "__aenter__")


class Signal(NamedTuple):
    verb: str
    receiver: str | None  # the last name of what it is called on; None if that could be anything
    function: str
    certain: bool = True
    written: str | None = None  # that name, also where it is only a variable's


class Usage(NamedTuple):
    names: frozenset[str]
    signals: frozenset[Signal]
    stored: frozenset[str] = frozenset()  # attributes and globals that it binds anew
    variables: frozenset[str] | None = None  # None: all of them


class Acquisition(NamedTuple):
    path: tuple[str, ...]  # `self.lock`
    line: int
    paired: bool  # it cannot have failed, and a later statement releases it


@lru_cache(maxsize=256)
def python_tree(path: Path) -> ast.Module:
    """The tree is empty if the file is not here, or has syntax that this Python does not know."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse("\n".join(source_lines(path)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def covers(node: ast.AST, line: int) -> bool:
    return getattr(node, "lineno", line) <= line <= getattr(node, "end_lineno", line)


class Sources:
    def __init__(self, path_of: Callable[[str], Path]) -> None:
        self._path_of = path_of
        self._files: dict[str, _File] = {}
        self._scopes: dict[int, ast.AST | None] = {}
        self._loops: dict[int, list[ast.For | ast.AsyncFor]] = {}
        self._usages: dict[object, Usage] = {}

    def usage(self, code: Code) -> Usage:
        """What a call that has not begun will use."""
        if code.address not in self._usages:
            scope = self._scope(code)
            nodes = list(_within(scope)) if scope else None
            self._usages[code.address] = _usage(code, scope, nodes)
        return self._usages[code.address]

    def usage_ahead(self, code: Code, line: int, callee: str | None) -> Usage:
        """What a frame will still use, if it is on this line and in a call to `callee`."""
        if (key := (code.address, line, callee)) not in self._usages:
            scope = self._scope(code)
            nodes = list(_ahead(scope, line, callee)) if scope else None
            self._usages[key] = _usage(code, scope, nodes)
        return self._usages[key]

    def acquisitions(self, code: Code, line: int) -> list[Acquisition]:
        """The calls of `acquire` above the line that no `release` between them undoes."""
        scope = self._scope(code) if "acquire" in code.names else None
        nodes = list(_within(scope)) if scope else []
        statements = (node.value for node in nodes if isinstance(node, ast.Expr))
        plain = {s.value if isinstance(s, ast.Await) else s for s in statements}
        releases = [(path, call.lineno) for path, call in _calls(nodes, "release")]
        found = []
        for path, call in _calls(nodes, "acquire"):
            undone = [at for other, at in releases if other == path and at > call.lineno]
            if path and call.lineno < line and not (undone and max(undone) < line):
                cannot_fail = call in plain and not (call.args or call.keywords)
                paired = cannot_fail and bool(undone) and min(undone) > line
                found.append(Acquisition(path, call.lineno, paired))
        return found

    def is_in_loop(self, code: Code, line: int) -> bool:
        """One that goes on for as long as there is work."""
        scope = self._scope(code)
        nodes = _within(scope) if scope else ()
        return any(_has_no_count(node) and covers(node, line) for node in nodes)

    def is_in_blocking_loop(self, code: Code, line: int) -> bool:
        """A `while` that neither awaits nor yields."""
        nodes = _within(scope, nested=False) if (scope := self._scope(code)) else ()
        loops = (node for node in nodes if isinstance(node, ast.While) and covers(node, line))
        return any(not any(isinstance(n, _SUSPENDS) for n in ast.walk(loop)) for loop in loops)

    def loops_around(self, code: Code, line: int) -> list[int]:
        """The lines of the `for` statements that have this one in their body, outermost first."""
        if code.address not in self._loops:
            nodes = _within(scope, nested=False) if (scope := self._scope(code)) else ()
            self._loops[code.address] = [n for n in nodes if isinstance(n, ast.For | ast.AsyncFor)]
        loops = (loop for loop in self._loops[code.address] if covers(loop, line))
        return sorted(loop.lineno for loop in loops if loop.body[0].lineno <= line)

    def signallers(self, codes: list[Code], action: Action, name: str | None) -> list[str] | None:
        """The functions in their files that do this to an object of that name, or of any name."""
        if not codes or not all(map(self._scope, codes)):
            return None
        files = dict.fromkeys(self._file(code.file) for code in codes)
        signals = [s for file in files for s in file.signals if action in VERBS[s.verb]]
        named = [signal for signal in signals if signal.written == name and name]
        aliased = (s for s in signals if s.receiver is None and len(VERBS[s.verb]) == 1)
        return list(dict.fromkeys(signal.function for signal in named or aliased))

    def _file(self, name: str) -> "_File":
        if name not in self._files:
            self._files[name] = _File(python_tree(self._path_of(name)))
        return self._files[name]

    def _scope(self, code: Code) -> ast.AST | None:
        if code.address not in self._scopes:
            file = self._file(code.file)
            is_module = code.name == "<module>"
            found = [file.tree] if is_module else file.scopes.get(code.first_line, [])
            fitting = [scope for scope in found if _fits(scope, code)]
            self._scopes[code.address] = fitting[0] if len(fitting) == 1 else None
        return self._scopes[code.address]


class _File:
    def __init__(self, tree: ast.Module) -> None:
        self.tree = tree

    @cached_property
    def scopes(self) -> dict[int, list[ast.AST]]:
        """Maps the first line of each scope, which is its first decorator's, to the scope."""
        scopes: dict[int, list[ast.AST]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, _SCOPES):
                first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
                scopes.setdefault(first, []).append(node)
        return scopes

    @cached_property
    def signals(self) -> list[Signal]:
        signals: list[Signal] = []
        for scope in (self.tree, *(each for same in self.scopes.values() for each in same)):
            nodes = list(_within(scope, nested=False))
            name = getattr(scope, "name", "<lambda>" if scope is not self.tree else "<module>")
            unknown = _bound_names(scope) if scope is not self.tree else set()
            signals += _signals(nodes, name, unknown)
        return signals


def _fits(scope: ast.AST, code: Code) -> bool:
    """The file may have changed since it was loaded."""
    name = "<module>" if isinstance(scope, ast.Module) else getattr(scope, "name", "<lambda>")
    written = _identifiers(list(ast.walk(scope)))
    implied = ("AssertionError", "annotations")
    used = (_unmangled(each) for each in code.names if not each.endswith("__"))
    return name == code.short_name and all(each in written or each in implied for each in used)


def _usage(code: Code, scope: ast.AST | None, nodes: list[ast.AST] | None) -> Usage:
    if scope is None or nodes is None:
        guesses = (Signal(verb, None, code.name, False) for verb in code.names & VERBS.keys())
        return Usage(code.names | set(_OF_WITH), frozenset(guesses))
    written = _identifiers(nodes)
    names = written | {name for name in code.names if _unmangled(name) in written}
    names.update(_OF_WITH if any(isinstance(node, ast.withitem) for node in nodes) else ())
    signals = _signals(nodes, code.name, _bound_names(scope))
    attributes = (n for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, ast.Store))
    stored = frozenset(node.attr for node in attributes)
    return Usage(frozenset(names), frozenset(signals), stored, frozenset(written))


def _signals(nodes: list[ast.AST], function: str, unknown: set[str]) -> list[Signal]:
    signals = []
    for node in nodes:
        if isinstance(node, ast.Attribute) and node.attr in VERBS:
            receiver = (_path(node.value) or (getattr(node.value, "attr", None),))[-1]
            is_unknown = isinstance(node.value, ast.Name) and receiver in {*unknown, "self"}
            signals.append(
                Signal(node.attr, None if is_unknown else receiver, function, True, receiver)
            )
    return signals


def _calls(nodes: list[ast.AST], verb: str) -> Iterator[tuple[tuple[str, ...], ast.Call]]:
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            yield from [(_path(node.func.value), node)] * (node.func.attr == verb)


def _path(node: ast.AST) -> tuple[str, ...]:
    """The parts of a name, or of attributes of one. Any other expression has none."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return (node.id, *attributes) if isinstance(node, ast.Name) else ()


def _within(scope: ast.AST, nested: bool = True) -> Iterator[ast.AST]:
    pending = _body(scope)
    while pending:
        yield (node := pending.pop())
        if nested or not isinstance(node, _SCOPES):
            pending += ast.iter_child_nodes(node)


def _ahead(scope: ast.AST, line: int, callee: str | None) -> Iterator[ast.AST]:
    """The nodes that a frame on this line may still run."""
    pending = _body(scope)
    while pending:
        node = pending.pop()
        is_behind = isinstance(node, ast.stmt) and (node.end_lineno or line) < line
        is_under_way = isinstance(node, ast.Call) and covers(node, line)
        if is_behind or (is_under_way and _called(node) == callee):
            continue
        if isinstance(node, _LOOPS) and covers(node, line):
            yield from ast.walk(node)
        else:
            yield node
            pending += ast.iter_child_nodes(node)


def _has_no_count(node: ast.AST) -> bool:
    """`while`, `async for`, or `for job in iter(jobs.get, None)`."""
    return (
        isinstance(node, ast.While | ast.AsyncFor) or _called(getattr(node, "iter", node)) == "iter"
    )


def _body(scope: ast.AST) -> list[ast.AST]:
    body = getattr(scope, "body", [])
    return list(body) if isinstance(body, list) else [body]


def _called(call: ast.AST) -> str:
    function = getattr(call, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _identifiers(nodes: list[ast.AST]) -> set[str]:
    fields = ("id", "attr", "name", "asname", "module")
    names = {getattr(node, field, None) for node in nodes for field in fields}
    names.update(each for node in nodes for each in getattr(node, "kwd_attrs", ()))
    return {part for name in names if isinstance(name, str) for part in (name, *name.split("."))}


def _bound_names(scope: ast.AST) -> set[str]:
    """The parameters and variables, whose names say nothing of the objects that they stand for."""
    nodes = list(ast.walk(scope))
    stored = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _unmangled(name: str) -> str:
    """`_Class__private` -> `__private`"""
    _, mark, rest = name[1:].partition("__")
    return mark + rest if name.startswith("_") and rest else name
