"""The statements that take a lock in a C, C++ or Rust function, known by their usual spellings."""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from triage.hints import native_source
from triage.hints.native_source import (
    ancestors,
    block_around,
    covers,
    field,
    first_line,
    is_conditional,
    nodes_in,
    text,
)
from triage.names import last_name

# `pthread_mutex_lock(&m)`, `g_rw_lock_reader_lock(&l)`, `flock(fd, LOCK_EX)`
_LOCK_FUNCTION = re.compile(r"\w*_(?:try|timed)?(?:rd|wr)?lock|\w*_locker_new|flock|lockf")
# `m.lock()`
_LOCK_METHOD = re.compile(
    r"(?:try_|blocking_)?lock(?:_shared)?|(?:Reader|Writer)?Lock|lockFor(?:Read|Write)"
)
_RUST_LOCK_METHOD = re.compile(r"(?:try_|blocking_)?(?:lock|read|write)")
# `std::lock_guard<std::mutex> name(m)`, `QMutexLocker name(&m)`
_GUARD_TYPE = re.compile(
    r"lock_guard|(?:unique|shared|scoped|upgrade)_lock|\w*(?:Lock|Locker|Guard)"
)
_UNDOES = re.compile(r"(?i:un_?lock)|unset|[Rr]elease|LOCK_UN|F_ULOCK|\b(?:close|drop|move)\b")
_MAY_FAIL = re.compile(r"try|timed|LOCK_NB|defer|second")
_SHARED = re.compile(r"(?i)shared|rdlock|(?<!th)read|LOCK_SH")
_UNWRAPS = ("unwrap", "expect", "unwrap_or_else")
_EXITS = ("return", "throw")
_JUMPS = (*_EXITS, "break", "continue", "goto")
# In Rust, a temporary guard in the head of one of these lives until its end.
_KEEP_TEMPORARIES = ("match_expression", "if_expression", "while_expression", "for_expression")


class Statement(NamedTuple):
    line: int
    expression: str  # the lock, without `&`
    guard: str | None = None  # the variable that holds it
    shared: bool = False
    tries: bool = False
    of_file: bool = False
    released: bool = False
    doubted: bool = False  # on some path it was not taken, was given up, or names another lock


class _Call(NamedTuple):
    name: str
    subject: str  # a method's object, or a function's first argument
    options: str  # the other arguments
    is_method: bool


@lru_cache(maxsize=1024)
def statements_before(path: Path, line: int, in_closure: bool) -> list[Statement]:
    """The statements on this line, and those above it whose scope has not ended."""
    function = native_source.function_at(path, line, in_closure)
    if function is None:
        return []
    is_rust = path.suffix == ".rs"
    above = [node for node in nodes_in(function) if first_line(node) < line]
    found = []
    for node, statement in _lock_statements(function, is_rust):
        if covers(node, line):
            found.append(statement._replace(line=line))
        elif statement.line < line and covers(_scope(node, statement, is_rust), line):
            since = [each for each in above if each.start_byte >= node.end_byte]
            found.append(_as_of_line(statement, node, since, line, is_rust))
    return found


@lru_cache(maxsize=64)
def early_exit(path: Path, expression: str) -> int | None:
    """A line of this file that returns or throws between taking that lock and unlocking it."""
    for function in native_source.functions_in(path):
        for node, statement in _lock_statements(function, is_rust=False):
            is_plain = not (statement.guard or statement.tries or is_conditional(node))
            is_that_lock = last_name(statement.expression) == last_name(expression)
            if is_plain and is_that_lock and (line := _exit_before_unlock(node, statement)):
                return line
    return None


def _exit_before_unlock(taking: Node, statement: Statement) -> int | None:
    block = block_around(taking)
    first_exit: int | None = None
    unlocked_until = 0  # the end of the inner block that has unlocked it
    for node in nodes_in(block):
        if node.start_byte < max(taking.end_byte, unlocked_until):
            continue
        if _unlocks(node, statement):
            if block_around(node) == block:
                return first_exit
            unlocked_until = block_around(node).end_byte
        elif node.type.startswith(_EXITS):
            first_exit = first_exit or first_line(node)
    return None  # it never unlocks, so it means to return with the lock held


def _lock_statements(function: Node, is_rust: bool) -> Iterator[tuple[Node, Statement]]:
    for node in nodes_in(function):
        if node.type == "declaration":
            yield from ((node, statement) for statement in _guards_declared(node))
        elif (call := _call(node)) and _takes_lock(call, is_rust):
            guard = _rust_guard(node) if is_rust else None
            yield node, _statement(node, call.subject, f"{call.name} {call.options}", guard)


def _takes_lock(call: _Call, is_rust: bool) -> bool:
    if call.is_method:
        method = _RUST_LOCK_METHOD if is_rust else _LOCK_METHOD
        return bool(method.fullmatch(call.name)) and not call.options
    is_undoing = _UNDOES.search(f"{call.name} {call.options}") or "init" in call.name
    return bool(_LOCK_FUNCTION.fullmatch(call.name) and call.subject) and not is_undoing


def _guards_declared(declaration: Node) -> Iterator[Statement]:
    kind = text(field(declaration, "type")).partition("<")[0].rpartition("::")[2]
    declarator = field(declaration, "declarator")
    # Without the types, `Guard name(m)` looks like the declaration of a function.
    given = field(declarator, "value") or field(declarator, "parameters")
    if given is None or not _GUARD_TYPE.fullmatch(kind) or _UNDOES.search(kind):
        return
    arguments = list(map(_plain, given.named_children))
    locks = arguments if kind == "scoped_lock" else arguments[:1]
    spelling = " ".join([kind, *arguments[len(locks) :]])
    for lock in locks:
        yield _statement(declaration, lock, spelling, text(field(declarator, "declarator")))


def _statement(node: Node, lock: str, spelling: str, guard: str | None) -> Statement:
    return Statement(
        first_line(node),
        lock,
        guard,
        shared=bool(_SHARED.search(spelling)),
        tries=bool(_MAY_FAIL.search(spelling)),
        of_file=spelling.startswith(("flock", "lockf")),
    )


def _call(node: Node) -> _Call | None:
    if node.type != "call_expression":
        return None
    callee, given = field(node, "function"), field(node, "arguments")
    arguments = list(map(_plain, given.named_children if given else ()))
    if method := field(callee, "field"):
        receiver = field(callee, "argument") or field(callee, "value")
        return _Call(text(method), _plain(receiver), " ".join(arguments), is_method=True)
    name = text(callee).rpartition("::")[2]
    return _Call(name, "".join(arguments[:1]), " ".join(arguments[1:]), is_method=False)


def _plain(expression: Node | None) -> str:
    return re.sub(r"\s+|^&|\bthis->", "", text(expression))


def _rust_guard(call: Node) -> str | None:
    """The variable of `let guard = m.lock().unwrap();`"""
    for parent in ancestors(call):
        if parent.type == "let_declaration":
            name = text(field(parent, "pattern"))
            return name if name.isidentifier() and name != "_" else None
        method = field(parent, "field") or field(field(parent, "function"), "field")
        if parent.type != "try_expression" and text(method) not in _UNWRAPS:
            break
    return None


def _scope(node: Node, statement: Statement, is_rust: bool) -> Node:
    """The code during which the lock stays held, unless something unlocks it."""
    block = block_around(node)
    if statement.guard or not is_rust:
        return block
    inside_block = (each for each in ancestors(node) if each.start_byte > block.start_byte)
    return next((each for each in inside_block if each.type in _KEEP_TEMPORARIES), node)


def _as_of_line(
    statement: Statement, taking: Node, since: list[Node], line: int, is_rust: bool
) -> Statement:
    """Says what the code between the statement and the line has done to the lock."""
    unlocks = [node for node in since if _unlocks(node, statement)]
    released = any(covers(block_around(n), line) and not is_conditional(n) for n in unlocks)
    others = (node for node in since if node not in unlocks)
    doubted = (
        statement.tries
        or is_conditional(taking)
        or not all(map(_is_on_path_that_leaves, unlocks))
        or any(_may_let_go(node, statement, is_rust) for node in others)
    )
    return statement._replace(released=released, doubted=doubted)


def _unlocks(node: Node, statement: Statement) -> bool:
    call = _call(node)
    if call is None or call.subject not in (statement.expression, statement.guard):
        return False
    return bool(_UNDOES.search(f"{call.name} {call.options}"))


def _is_on_path_that_leaves(unlock: Node) -> bool:
    later = (node for node in nodes_in(block_around(unlock)) if node.start_byte > unlock.end_byte)
    return any(node.type.startswith(_JUMPS) for node in later)


def _may_let_go(node: Node, statement: Statement, is_rust: bool) -> bool:
    """Whether it moves the guard, hands the lock to a helper, or makes its name mean another."""
    if is_rust:
        is_guard = node.type == "identifier" and text(node) == statement.guard
        borrows = (
            "reference_expression",
            "unary_expression",
            "field_expression",
            "index_expression",
        )
        return is_guard and node.parent is not None and node.parent.type not in borrows
    if call := _call(node):
        if statement.guard:
            return call.is_method and call.subject == statement.guard
        return call.subject == statement.expression
    if node.type in ("assignment_expression", "update_expression") and not statement.guard:
        changed = text(field(node, "left") or field(node, "argument"))
        return changed in re.findall(r"(?<![\w.>])\w+", statement.expression)
    return False
