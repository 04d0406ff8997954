"""Reads the text of one frame with its tool's lark grammar, once per distinct shape."""

import re
from collections import Counter
from functools import cache, lru_cache
from pathlib import Path
from sys import intern
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput

from triage.cache import cache_folder
from triage.model.snapshot import Frame
from triage.names import without_templates
from triage.parse.frames.skeleton import (
    ARGUMENTS,
    has_stand_in,
    is_one_name,
    pattern_of,
    skeleton_of,
    stand_in,
    template,
)
from triage.parse.frames.symbols import demangled, tidied

# The wheel holds the grammars inside the package; a checkout holds them beside it.
_GRAMMARS = next(
    folder for up in Path(__file__).parents[2:4] if (folder := up / "grammars").is_dir()
)
_LONGEST_PARSED = 1 << 15  # of a longer frame, only the name and location are read
_MOST_SHAPES = 1 << 17
_OFTEN, _MOST_USUAL = 200, 4
_FIELDS = ("symbol", "values", "file", "line", "module")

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


class _Parts(NamedTuple):
    """The parts of a frame, as the text spells them."""

    symbol: str
    file: str
    line: str
    module: str
    inlined: bool
    arguments: slice | None


class FrameGrammar:
    def __init__(self, name: str) -> None:
        self._name = name
        self._shapes: dict[tuple[str, str] | str, _Shape] = {}
        self._skeletons: dict[object, _Parts | None] = {}
        self._uses: Counter[object] = Counter()
        self._usual: list[re.Pattern[str]] = []  # of the commonest skeletons

    def frame(
        self, text: str, address: int | None = None, python: bool = False, number: int | None = None
    ) -> Frame | None:
        """`plain_frame`, without parsing again what differs only in its words or its values."""
        for pattern in self._usual:
            if found := pattern.fullmatch(text):
                symbol, values, file, line, module = found.group(*_FIELDS)
                return Frame(
                    symbol, address, values, file and intern(file),
                    (line and int(line)) or None, module and intern(module),
                    python=python, number=number,
                )  # fmt: skip
        first, last = text.find("="), text.rfind(")")
        key = (text[:first], text[last:]) if 0 < first < last else text
        shape = self._shapes.get(key) or self._shapes.get(text)
        if shape is None:
            shape = self._by_skeleton(text) or self._shape(text)
            if shape is None:
                return None
            if len(self._shapes) >= _MOST_SHAPES:
                self._shapes.clear()
                self._skeletons.clear()
                self._uses.clear()
            span = shape.arguments
            fits_any = span and span.start <= first and span.stop == last - len(text)
            self._shapes[key if fits_any else text] = shape
        return _frame(shape, text, address, python, number)

    def plain_frame(self, text: str, address: int | None = None) -> Frame | None:
        shape = self._shape(text)
        return shape and _frame(shape, text, address, False, None)

    def _shape(self, text: str) -> _Shape | None:
        return self._parsed(text) or self._salvaged(text)

    def _by_skeleton(self, text: str) -> _Shape | None:
        if (skeleton := skeleton_of(text)) is None:
            return None
        key, pieces, arguments = skeleton
        if key not in self._skeletons:
            self._skeletons[key] = self._templates(stand_in(pieces), arguments is not None)
        if (parts := self._skeletons[key]) is None:
            return None
        self._uses[key] += 1
        if self._uses[key] == _OFTEN and len(self._usual) < _MOST_USUAL:
            self._learn(stand_in(pieces))
        symbol, file, line, module, inlined, _ = parts
        return _Shape(
            _named(symbol.format(*pieces)),
            file.format(*pieces) or None,
            _line_number(line.format(*pieces)),
            (module and module.format(*pieces)) or None,
            inlined,
            arguments,
        )

    def _learn(self, text: str) -> None:
        parts = self._parts(text)
        if parts and is_one_name(parts.symbol) and not parts.inlined and "-" not in parts.line:
            values = ARGUMENTS if parts.arguments else ""
            fields = parts.symbol, values, parts.file, parts.line, parts.module
            if all(has_stand_in(field) for field in fields if field not in ("", ARGUMENTS)):
                self._usual.append(pattern_of(text, dict(zip(_FIELDS, fields, strict=True))))

    def _templates(self, text: str, has_arguments: bool) -> _Parts | None:
        """Returns None unless the grammar finds the arguments where the skeleton took them out."""
        parts = self._parts(text)
        if parts is None or "=" in parts.symbol:
            return None
        if (parts.arguments and text[parts.arguments]) != (ARGUMENTS if has_arguments else None):
            return None
        symbol, file, line, module = map(template, parts[:4])
        return _Parts(symbol, file, line, module, parts.inlined, None)

    def _parsed(self, text: str) -> _Shape | None:
        if (parts := self._parts(text)) is None:
            return None
        function = _named(parts.symbol)
        if function and "=" in function and _ARGUMENTS_START.search(function):
            return None  # lldb has put the arguments inside the name
        line, file, module = _line_number(parts.line), parts.file or None, parts.module or None
        return _Shape(function, file, line, module, parts.inlined, parts.arguments)

    def _parts(self, text: str) -> _Parts | None:
        if (tree := _tree(self._name, text)) is None:
            return None
        symbol, arguments, tokens = "", None, dict[str, str]()
        for node in tree.children:
            if isinstance(node, Token):
                is_inlined = node.type in ("INLINED", "INLINED_FLAG", "FLAG") and "inlined" in node
                tokens["inlined" if is_inlined else node.type] = node.value.strip()
            elif node.data == "symbol":
                symbol = _function(node, text)
            else:
                start, end = _span(node)
                arguments = slice(start, end - len(text))
        file, module = tokens.get("FILE", ""), tokens.get("MODULE", "")
        line = tokens.get("LINE", "").lstrip(":").partition(":")[0]
        return _Parts(symbol, file, line, module, "inlined" in tokens, arguments)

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
    if symbol.isidentifier():
        return tidied(symbol)
    tree = _tree("symbol", symbol)
    return _named(_function(tree, symbol)) if tree else tidied(symbol)


def _named(symbol: str) -> str | None:
    return function_name(symbol) if demangled(symbol) != symbol else tidied(symbol)


def _line_number(digits: str) -> int | None:
    return int(digits) or None if digits.isdecimal() and len(digits) < 10 else None


def fits_grammar(grammar: str, text: str) -> bool:
    try:
        _parser(grammar).parse(text)
    except UnexpectedInput:
        return False
    return True


def _frame(
    shape: _Shape, text: str, address: int | None, python: bool, number: int | None
) -> Frame:
    function, file, line, module, inlined, span = shape
    arguments = text[span] if span else None
    return Frame(
        function, address, arguments, file, line, module, inlined, False, python, number=number
    )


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


def _function(symbol: Tree[Token], text: str) -> str:
    """The symbol less its return type, parameter list and qualifiers."""
    parts = [text[slice(*_span(node))] for node in symbol.children]
    for index in reversed(range(1, len(parts))):
        following = parts[index + 1] if index + 1 < len(parts) else ""
        if parts[index].startswith("(") and not following.startswith(("::", ".")):
            parts = parts[:index]
            break
    else:
        # With no parameter list, only a function template shows a return type.
        if not (parts[-1:] and parts[-1].startswith("<")):
            return "".join(parts).strip()
    for index in reversed(range(len(parts) - 1)):
        after = parts[index + 1]
        if parts[index].isspace() and after not in _QUALIFIERS and not after.startswith("["):
            parts = parts[index + 1 :]
            break
    return "".join(parts).strip()
