"""Reads the text of one frame with its tool's lark grammar, once per distinct shape."""

import re
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from triage.cache import cache_folder
from triage.model import Frame
from triage.names import without_templates
from triage.parse.symbols import demangled, tidied

# The wheel holds the grammars inside the package; a checkout holds them beside it.
_GRAMMARS = next(
    folder for up in Path(__file__).parents[1:3] if (folder := up / "grammars").is_dir()
)
_LONGEST_PARSED = 1 << 15  # of a longer frame, only the name and location are read
_MOST_SHAPES = 1 << 17

_ARGUMENTS_START = re.compile(r"\s?\((?=[\w$#@.]{1,200}=)")
_LOCATION = re.compile(r"\)\s(?:at|from)\s\S{1,1000}$")
_LEADING_NAME = re.compile(r"(?:[^`\s]+`)?(?:\(anonymous namespace\)|[\w:~$.@])+")
_QUALIFIERS = {"const", "volatile", "&", "&&", "noexcept"}


class _Shape(NamedTuple):
    function: str | None = None
    file: str | None = None
    line: int | None = None
    module: str | None = None
    inlined: bool = False
    arguments: slice | None = None  # counted from both ends, so it fits any values


class FrameGrammar:
    def __init__(self, name: str) -> None:
        self._name = name
        self._shapes: dict[tuple[str, str] | str, _Shape] = {}

    def frame(self, text: str, address: int | None = None, python: bool = False) -> Frame | None:
        """`plain_frame`, without parsing again what differs only in its argument values."""
        first, last = text.find("="), text.rfind(")")
        key = (text[:first], text[last:]) if 0 < first < last else text
        shape = self._shapes.get(key) or self._shapes.get(text)
        if shape is None:
            shape = self._shape(text)
            if shape is None:
                return None
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
            span = shape.arguments
            fits_any = span and span.start <= first and span.stop == last - len(text)
            self._shapes[key if fits_any else text] = shape
        return _frame(shape, text, address, python)

    def plain_frame(self, text: str, address: int | None = None) -> Frame | None:
        shape = self._shape(text)
        return shape and _frame(shape, text, address, False)

    def _shape(self, text: str) -> _Shape | None:
        return self._parsed(text) or self._salvaged(text)

    def _parsed(self, text: str) -> _Shape | None:
        tree = _tree(self._name, text)
        if tree is None:
            return None
        function = file = line = module = arguments = None
        inlined = False
        for node in tree.children:
            if isinstance(node, Tree) and node.data == "symbol":
                function = _function(node, text)
            elif isinstance(node, Tree):
                start, end = _span(node)
                arguments = slice(start, end - len(text))
            elif node.type == "FILE":
                file = node.value.strip()
            elif node.type == "MODULE":
                module = node.value.strip()
            elif node.type == "LINE":
                digits = node.value.lstrip(":").partition(":")[0]
                line = int(digits) or None if digits.isdecimal() and len(digits) < 10 else None
            inlined = inlined or (isinstance(node, Token) and "inlined" in node.value[:12])
        if function and "=" in function and _ARGUMENTS_START.search(function):
            return None  # lldb has put the arguments inside the name
        return _Shape(function, file, line, module, inlined, arguments)

    def _salvaged(self, text: str) -> _Shape | None:
        """The name and location of a frame that was cut short or damaged in its arguments."""
        opening = _ARGUMENTS_START.search(text, 0, _LONGEST_PARSED)
        closing = _LOCATION.search(text, max(0, len(text) - 1010))
        ending = closing[0] if closing else ")"
        if opening:
            head = text[: opening.start()]
            # lldb may put the arguments inside a template, which leaves the name unclosed.
            module, tick, symbol = head.rpartition("`")
            plain = module + tick + without_templates(symbol).rpartition(" ")[2]
            for name in (head, plain):
                if shape := self._parsed(f"{name}{opening[0]}_=0{ending}"):
                    end = -len(ending) if closing else None
                    return shape._replace(arguments=slice(opening.end(), end))
        leading = _LEADING_NAME.match(text, 0, _LONGEST_PARSED // 2)
        return self._parsed(leading[0]) if leading else None


@lru_cache(maxsize=1 << 14)
def function_name(symbol: str) -> str | None:
    """The function in a raw symbol: `_ZN5Queue3popEv` -> `Queue::pop`."""
    symbol = demangled(symbol)
    tree = _tree("symbol", symbol)
    return _function(tree, symbol) if tree else tidied(symbol)


def fits_grammar(grammar: str, text: str) -> bool:
    try:
        _parser(grammar).parse(text)
    except UnexpectedInput:
        return False
    return True


def _frame(shape: _Shape, text: str, address: int | None, python: bool) -> Frame:
    function, file, line, module, inlined, span = shape
    arguments = text[span] if span else None
    return Frame(function, address, arguments, file, line, module, inlined, False, python)


@cache
def _parser(name: str) -> Lark:
    folder = cache_folder()
    return Lark.open(
        str(_GRAMMARS / f"{name}.lark"),
        parser="lalr",
        start="symbol" if name == "symbol" else "start",
        cache=str(folder / f"{name}.lark-cache") if folder else False,
    )


def _tree(grammar: str, text: str) -> Tree[Token] | None:
    if len(text) > _LONGEST_PARSED:
        return None
    try:
        return _parser(grammar).parse(text)
    except UnexpectedInput:
        return None


def _span(node: Tree[Token] | Token) -> tuple[int, int]:
    first = last = node
    while isinstance(first, Tree):
        first = first.children[0]
    while isinstance(last, Tree):
        last = last.children[-1]
    return first.start_pos or 0, last.end_pos or 0


def _function(symbol: Tree[Token], text: str) -> str | None:
    """The symbol less its return type, parameter list and qualifiers."""
    parts = [text[slice(*_span(node))] for node in symbol.children]
    for index in reversed(range(1, len(parts))):
        following = parts[index + 1] if index + 1 < len(parts) else ""
        if parts[index].startswith("(") and not following.startswith(("::", ".")):
            parts = parts[:index]
            break
    else:
        whole = "".join(parts).strip()
        return function_name(whole) if demangled(whole) != whole else tidied(whole)
    for index in reversed(range(len(parts) - 1)):
        after = parts[index + 1]
        if parts[index].isspace() and after not in _QUALIFIERS and not after.startswith("["):
            parts = parts[index + 1 :]
            break
    return tidied("".join(parts).strip())
