"""The `with` blocks around a line of source, for where Python's objects cannot be read."""

import ast
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from triage.hints.python_source import covers, python_tree
from triage.model.snapshot import Frame, Process


def with_entered_blocks(process: Process, source_path: Callable[[str], Path]) -> Process:
    def marked(frame: Frame) -> Frame:
        if not (frame.python and frame.source):
            return frame
        return replace(frame, within=_entered(source_path(frame.file or ""), frame.line or 0))

    threads = (replace(t, frames=tuple(map(marked, t.frames))) for t in process.threads)
    return replace(process, threads=tuple(threads))


def _entered(path: Path, line: int) -> tuple[str, ...]:
    """Returns their context expressions: attributes, and names that belong to the module."""
    tree, module_names = _parsed(path)
    entered: list[ast.expr] = []
    nodes: list[ast.AST] = [tree]
    while nodes:
        node = nodes.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda):
            entered = []  # the blocks around a definition are not this frame's
        elif isinstance(node, ast.With) and line >= node.body[0].lineno > node.lineno:
            entered += [item.context_expr for item in node.items]
        nodes += [child for child in ast.iter_child_nodes(node) if covers(child, line)]
    return tuple(
        ast.unparse(each)
        for each in entered
        if isinstance(each, ast.Attribute)
        or (isinstance(each, ast.Name) and each.id in module_names)
    )


@lru_cache(maxsize=64)
def _parsed(path: Path) -> tuple[ast.Module, set[str]]:
    tree = python_tree(path)

    def stored(node: ast.AST) -> list[str]:
        names = [
            n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
        ]
        return names + [n.arg for n in ast.walk(node) if isinstance(n, ast.arg)]

    # A name that is bound once, at the top, is one object wherever the file uses it.
    everywhere = stored(tree)
    at_top = (
        name
        for node in tree.body
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for name in stored(node)
    )
    return tree, {name for name in at_top if everywhere.count(name) == 1}
