"""Whether a rank's call lies under a test of its rank, or can be skipped in its loop."""

import ast
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from triage.hints.python_source import covers, python_tree
from triage.model.job import Branch
from triage.model.snapshot import Process, Thread
from triage.names import is_in_package

_OF_RANK = re.compile(r"(?<![a-z])rank|is_(?:local_)?(?:main|master|chief|leader)|global_zero")
_MOST_FRAMES = 12


def with_branches(process: Process, source_path: Callable[[str], Path]) -> Process:
    if not process.process_groups:
        return process

    def with_branch(thread: Thread) -> Thread:
        own = [
            (index, frame)
            for index, frame in enumerate(thread.frames)
            if frame.python and frame.source and not is_in_package(frame.file)
        ]
        branches = [
            branch
            for index, frame in own[:_MOST_FRAMES]
            for branch in branches_to(
                python_tree(source_path(frame.file or "")), frame.line or 0, index
            )
        ]
        first = min(branches, key=lambda branch: branch.kind != "on-rank", default=None)
        return replace(thread, branch=first)

    return replace(process, threads=tuple(map(with_branch, process.threads)))


def branches_to(tree: ast.AST, line: int, frame: int) -> Iterator[Branch]:
    around = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and covers(node, line)]
    functions = [i for i, node in enumerate(around) if isinstance(node, ast.FunctionDef)]
    inside = around[functions[-1] if functions else 0 :]
    for node in reversed(inside):
        if isinstance(node, ast.If) and line >= node.body[0].lineno and _tests_rank(node):
            yield Branch("on-rank", frame, node.lineno)
    loops = [node for node in inside if isinstance(node, ast.For | ast.While)]
    for inner in ast.walk(loops[-1]) if loops else ():
        if isinstance(inner, ast.Continue) and inner.lineno < line:
            yield Branch("skips", frame, inner.lineno)


def _tests_rank(branch: ast.If) -> bool:
    return _OF_RANK.search(ast.unparse(branch.test).lower()) is not None
