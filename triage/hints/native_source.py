"""The syntax tree of a C, C++ or Rust file. Macros are not expanded, so any of it may mislead."""

from collections.abc import Iterator
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from tree_sitter import Language, Node, Parser

from triage.sourcefile import source_lines

CLOSURES = ("lambda_expression", "closure_expression", "async_block")
FUNCTIONS = ("function_definition", "function_item", *CLOSURES)
BLOCKS = ("compound_statement", "block")
_GRAMMARS = {".c": "tree_sitter_c", ".rs": "tree_sitter_rust"}


@lru_cache(maxsize=64)
def functions_in(path: Path) -> list[Node]:
    """Closures too. Each comes after the function that it is written in."""
    grammar = import_module(_GRAMMARS.get(path.suffix, "tree_sitter_cpp"))
    tree = Parser(Language(grammar.language())).parse("\n".join(source_lines(path)).encode())
    return [node for node in nodes_in(tree.root_node, nested=True) if node.type in FUNCTIONS]


def function_at(path: Path, line: int, in_closure: bool) -> Node | None:
    """A line on which a closure begins belongs to both, so the frame must say which it is in."""
    for function in reversed(functions_in(path)):
        is_closures_first_line = function.type in CLOSURES and first_line(function) == line
        if covers(function, line) and (in_closure or not is_closures_first_line):
            return function
    return None


def nodes_in(parent: Node, nested: bool = False) -> Iterator[Node]:
    """Yields them in the order of the text. It enters inner functions only with `nested`."""
    pending = parent.named_children[::-1]
    while pending:
        yield (node := pending.pop())
        if nested or node.type not in FUNCTIONS:
            pending += node.named_children[::-1]


def ancestors(node: Node) -> Iterator[Node]:
    """The innermost first, as far as its function."""
    parent = node.parent
    while parent and parent.type not in FUNCTIONS:
        yield parent
        parent = parent.parent


def block_around(node: Node) -> Node:
    return next((each for each in ancestors(node) if each.type in BLOCKS), node)


def is_conditional(node: Node) -> bool:
    """Whether its block can get past it without running it."""
    for parent in ancestors(node):
        if parent.type in BLOCKS:
            break
        condition = parent.child_by_field_name("condition")
        is_tested = condition is not None and node.end_byte <= condition.end_byte
        if parent.type.startswith(("if_", "preproc_if")) and not is_tested:
            return True
    return False


def field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def first_line(node: Node) -> int:
    return node.start_point[0] + 1


def covers(node: Node, line: int) -> bool:
    return first_line(node) <= line <= node.end_point[0] + 1
