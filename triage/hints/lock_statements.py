"""The statements that take a lock, between the start of a C, C++ or Rust function and one line.

This reads text, not syntax: braces give the scopes, and the usual spellings give the statements.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from triage.names import last_name
from triage.sourcefile import source_lines

_REACH = 400  # lines
_NOT_CODE = re.compile(r"""//.*|/\*(?s:.*?)\*/|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)'""")
_CONTROL = r"(?:if|else|for|while|do|loop|match|switch|try|catch|unsafe)"
_BLOCK_HEADER = re.compile(rf"\s*(?:\w+:\s|'\w+:\s|#.*\n\s*)*(?:$|{_CONTROL}\b|case\b|default\b)")
_RUST_BLOCK = re.compile(rf"=>?\s*(?:$|{_CONTROL}\b)")
_OPENS_CLOSURE = re.compile(r"\]\s*(?:\([^()]*\))?[^;{}()]*\{|\|[^|]*\||\basync\b")
_OUTLINED = re.compile(r"#\s*pragma\s+omp\s+(?:parallel|task)\b")

_LOCK = r"[&*]?\(?\*?\w[\w.:]*(?:(?:->|\.)\w+|\[[^\]\n]*\]|\(\))*\)?"
_OBJECT = r"(?<![\w.>:\])])\w[\w:]*(?:(?:->|\s*\.)\w+|\[[^\]\n]*\])*?"
# `pthread_mutex_lock(&m)`, `g_rw_lock_reader_lock(&l)`, `flock(fd, LOCK_EX)`
_CALL = re.compile(
    r"(?<![\w.>])(?P<how>\w*_(?:try|timed)?(?:rd|wr)?lock|\w*_locker_new|flock|lockf)\s*\((?P<lock>[^,;{}\n]+?)"
    r"\s*(?:,(?P<rest>[^;\n]*?))?\)\s*(?:[;)=!<&|]|$)",
    re.M,
)
# `m.lock()`, and in Rust `m.read()`
_METHOD = re.compile(
    rf"(?P<lock>{_OBJECT})\s*(?:\.|->)(?P<how>(?:try_|blocking_)?(?:lock|lock_shared|read|write)"
    r"|Lock|ReaderLock|WriterLock|lockFor(?:Read|Write))\(\)"
)
# `std::lock_guard<std::mutex> name(m)`, `QMutexLocker name(&m)`
_GUARD = re.compile(
    r"\b(?P<how>lock_guard|(?:unique|shared|scoped|upgrade)_lock|\w*(?:Lock|Locker|Guard))"
    r"(?:<[^;(){}]*>)?\s+(?P<name>\w+)\s*[({](?P<locks>[^;{}\n]+?)[)}]\s*;"
)
_BOUND = re.compile(r"\blet\s+(?:mut\s+)?(\w+)\s*(?::[^=;]+)?=\s*$")
_UNWRAPPED = re.compile(r"(?:\s*(?:\.unwrap\(\)|\.(?:expect|unwrap_or_else)\([^;]*?\)|\?))*\s*;")
_SCRUTINEE = re.compile(r"\b(?:match|if let|while let|for)\b[^;{}]*$")
_LEAVES = re.compile(r"\b(?:return|continue|break|goto|throw|exit|abort)\b")
_SHARED = re.compile(r"shared|rdlock|(?<!th)read|LOCK_SH", re.I)


class Statement(NamedTuple):
    line: int
    expression: str  # the lock, without `&`
    guard: str | None = None  # the variable that holds it
    shared: bool = False
    tries: bool = False
    of_file: bool = False
    released: bool = False
    doubted: bool = False  # on some path it was not taken, was given up, or names another lock


class _Taking(NamedTuple):
    start: int
    end: int
    expression: str
    how: str
    guard: str | None = None


@lru_cache(maxsize=1024)
def statements_before(path: Path, line: int, in_closure: bool) -> list[Statement]:
    """Those in the scopes that are open at that line, and those on it."""
    lines = source_lines(path)
    if not 0 < line <= len(lines):
        return []
    first = max(0, line - _REACH)
    text = _NOT_CODE.sub(lambda found: _blank(found[0]), "\n".join(lines[first:line]))
    here = text.rfind("\n") + 1
    # A closure that begins on this line has none of the locks of the function around it.
    begins_here = in_closure and _OPENS_CLOSURE.search(text, here)
    scoped = _blank(text[:here]) + text[here:] if begins_here else _open_scopes(text, here)
    is_rust = path.suffix == ".rs"
    found = []
    for taking in sorted(_takings(scoped, is_rust)):
        statement = Statement(
            first + 1 + text.count("\n", 0, taking.start),
            taking.expression,
            taking.guard,
            bool(_SHARED.search(taking.how)),
            "try" in taking.how or "timed" in taking.how or "LOCK_NB" in taking.how,
            taking.how.startswith(("flock", "lockf")),
        )
        if taking.start >= here:
            found.append(statement)
        elif not is_rust or taking.guard or _is_scrutinee(taking, scoped[:here]):
            found.append(_with_fate(statement, taking, text[:here], scoped[:here], is_rust))
    return found


@lru_cache(maxsize=64)
def early_exit(path: Path, expression: str) -> int | None:
    """A line of this file that returns or throws between taking that lock and unlocking it."""
    text = _NOT_CODE.sub(lambda found: _blank(found[0]), "\n".join(source_lines(path)))
    name = last_name(expression)
    for taking in _takings(text, is_rust=False):
        is_plain = not (taking.guard or "try" in taking.how or _is_conditional(text, taking.start))
        is_it = is_plain and last_name(taking.expression) == name
        if is_it and (at := _exit_before_unlock(text, taking)) is not None:
            return 1 + text.count("\n", 0, at)
    return None


def _exit_before_unlock(text: str, taking: _Taking) -> int | None:
    marks = re.compile(rf"(?P<unlock>{_release_of(taking).pattern})|[{{}}]|\b(?:return|throw)\b")
    unlocked = [False]  # in each open block, from that of the statement inwards
    first_exit = None
    for mark in marks.finditer(text, taking.end):
        if mark["unlock"] and len(unlocked) == 1:
            return first_exit
        if mark["unlock"]:
            unlocked[-1] = True
        elif mark[0] == "{":
            unlocked.append(unlocked[-1])
        elif mark[0] == "}":
            unlocked.pop()
            if not unlocked:
                break  # it never unlocks, so it means to return with the lock held
        elif not unlocked[-1]:
            first_exit = first_exit or mark.start()
    return None


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _open_scopes(text: str, end: int) -> str:
    """The text with blanks for the blocks that are closed by `end`, and for other functions."""
    kept, closed = text, []
    for brace in reversed(list(re.finditer("[{}]", text[:end]))):
        at = brace.start()
        if brace[0] == "}":
            closed.append(at)
        elif closed:
            last = closed.pop()
            if not closed and ";" in text[at:last]:  # not an initialiser
                kept = kept[: at + 1] + _blank(kept[at + 1 : last]) + kept[last:]
        elif not _opens_block(text[:at]):
            kept = _blank(kept[: at + 1]) + kept[at + 1 :]
            break
    outlined = max((found.end() for found in _OUTLINED.finditer(kept, 0, end)), default=0)
    return _blank(kept[:outlined]) + kept[outlined:]


def _opens_block(before: str) -> bool:
    """Whether the brace after this text opens a block, and not a function or a closure."""
    depth = 0
    for start in range(len(before) - 1, -1, -1):
        depth += {")": 1, "(": -1}.get(before[start], 0)
        if depth < 0:
            return False  # it is an argument
        if before[start] in ";{}" and not depth:
            header = before[start + 1 :]
            return bool(_BLOCK_HEADER.match(header) or _RUST_BLOCK.search(header))
    return False


def _takings(text: str, is_rust: bool) -> Iterator[_Taking]:
    for found in _METHOD.finditer(text):
        if is_rust or found["how"] not in ("read", "write"):
            bound = _BOUND.search(text, max(0, found.start() - 200), found.start())
            is_kept = bound and bound[1] != "_" and _UNWRAPPED.match(text, found.end())
            name = bound[1] if bound and is_kept else None
            yield _Taking(*found.span(), _plain(found["lock"]), found["how"], name)
    if is_rust:
        return
    for found in _CALL.finditer(text):
        how = found["how"] + (found["rest"] or "")
        if not re.search("un_?lock|LOCK_UN|F_ULOCK|unset|init|destroy|(?:unique|shared)_lock", how):
            yield _Taking(*found.span(), _plain(found["lock"]), how)
    for found in _GUARD.finditer(text):
        how = found["how"] + " try" * bool(re.search("try_to|defer|milli|second", found["locks"]))
        several = found["locks"].split(",")
        for lock in several if found["how"] == "scoped_lock" else several[:1]:
            if re.fullmatch(_LOCK, lock.strip()) and not re.search("(?i)unlock|rev|release", how):
                yield _Taking(*found.span(), _plain(lock), how, found["name"])


def _plain(expression: str) -> str:
    return re.sub(r"\s+|^\s*&|\bthis->", "", expression)


def _is_scrutinee(taking: _Taking, scoped: str) -> bool:
    """A temporary guard in the head of a `match` lives to the end of its block."""
    rest = scoped[taking.end :]
    in_head = _SCRUTINEE.search(scoped, max(0, taking.start - 200), taking.start)
    opened = re.match(r"[^;{}]*\{", rest)
    return bool(in_head and opened) and rest.count("{") > rest.count("}") and not _closes(rest)


def _closes(rest: str) -> bool:
    depth = 0
    for brace in re.findall("[{}]", rest):
        depth += 1 if brace == "{" else -1
        if not depth:
            return True
    return False


def _with_fate(
    statement: Statement, taking: _Taking, text: str, scoped: str, is_rust: bool
) -> Statement:
    release, guard = _release_of(taking), re.escape(taking.guard or "\0")
    after = text[taking.end :]
    sure = [
        m for m in release.finditer(scoped, taking.end) if not _is_conditional(scoped, m.start())
    ]
    # An unlock on a path that leaves does not reach this line.
    unsure = any(not _leaves(after[found.end() :]) for found in release.finditer(after))
    names = "|".join(re.findall(r"(?<![\w.>])[A-Za-z_]\w*", taking.expression)) or "\0"
    changed = re.search(rf"(?<![\w.>])(?:{names})\s*(?:[-+]?=(?!=)|\+\+|--)", after)
    # A Rust guard may be moved. A method, a macro or a helper that is given the lock may unlock it.
    named = rf"(?<![\w.&*]){guard}\b(?!\s*[.\[])" if is_rust else rf"\b{guard}\."
    handed = rf"\(\s*&?{re.escape(taking.expression)}\s*[,)]"
    moved = re.search(named, after) or (
        not taking.guard and re.search(handed, scoped[taking.end :])
    )
    directives = re.findall(r"(?m)^\s*#\s*(if|endif)", scoped[: taking.start])
    may_be_left_out = directives.count("if") > directives.count("endif")
    conditional = statement.tries or (not is_rust and _is_conditional(scoped, taking.start))
    doubted = unsure or conditional or may_be_left_out or moved or (changed and not taking.guard)
    return statement._replace(released=bool(sure), doubted=bool(doubted))


def _release_of(taking: _Taking) -> re.Pattern[str]:
    lock, guard = re.escape(taking.expression), re.escape(taking.guard or "\0")
    return re.compile(
        rf"(?i:un_?lock|unset_lock|close)\w*\(\s*&?(?:this->)?{lock}\s*[,)]|{lock}\s*,\s*LOCK_UN"
        rf"|\b(?:{lock}|{guard})(?:\.|->)\w*(?i:unlock|release)\w*\(|\b(?:drop|move)\({guard}\)"
    )


def _is_conditional(text: str, at: int) -> bool:
    start = max(text.rfind(mark, 0, at) for mark in ";{}") + 1
    return bool(re.match(r"\s*(?:if\s*\(.*\)|else)\s", text[start:at], re.S))


def _leaves(rest: str) -> bool:
    return bool(_LEAVES.search(rest.partition("}")[0])) and "}" in rest
