"""A frame's text without its words. Frames with one skeleton parse alike, so lark parses one.

`ns::f (n=3) at a.c:7` has the skeleton of `g (p=0x0) at b.h:12`.
"""

import re
from collections.abc import Mapping, Sequence

ARGUMENTS = "_=0"  # stands for all of a frame's arguments

# Any word that a grammar, or the reading of its tree, tells from others.
_KEYWORDS = (
    "at|from|in|operator|const|volatile|noexcept|inlined|opt|artificial|null|load|address|File"
    "|line|None"
)
_NAME = rf"(?!(?:{_KEYWORDS})\b)[A-Za-z_]\w*+(?>(?:::(?!operator)\w++)*)"
# Narrower, and quicker: a word with no scopes; and a function that needs no demangling or tidying.
_BARE_WORD = rf"(?!(?:{_KEYWORDS})\b)[A-Za-z_]\w*+"
_FUNCTION = rf"(?!(?:{_KEYWORDS})\b)[A-Za-z]\w*+(?>(?:::(?!operator|h[0-9a-f]{{16}})\w++)*)"
_WORD = re.compile(rf"\b(?:({_NAME})|(\d++)\b)")
_CALL = re.compile(r"([^=]*\()\w+=[^()]*+(\)[^()=]*+)")
_STAND_IN = re.compile(r"\bQ(\d+)Q\b|\b7(\d{6})\b")
_LONGEST = 2000

Pieces = Sequence[str | None]  # in turns: what lies between; a word or None; a number or None


def skeleton_of(text: str) -> tuple[object, Pieces, slice | None] | None:
    """A key for it, its pieces, and where its arguments are. None if those are not plain."""
    arguments = None
    if len(text) > _LONGEST:
        return None
    if "=" in text:
        if not (call := _CALL.fullmatch(text)):
            return None
        arguments = slice(call.end(1), call.start(2) - len(text))
        text = f"{call[1]}={call[2]}"
    pieces = _WORD.split(text)
    return (*pieces[::3], *map(bool, pieces[1::3])), pieces, arguments


def stand_in(pieces: Pieces) -> str:
    """A text with that skeleton, each of whose words says which piece it stands for."""
    forms = ("{1}", "Q{0}Q", "7{0:06}")
    words = (forms[at % 3].format(at, piece) for at, piece in enumerate(pieces) if piece)
    return "".join(words).replace("=", ARGUMENTS)


def has_stand_in(part: str) -> bool:
    return _STAND_IN.search(part) is not None


def is_one_name(part: str) -> bool:
    return bool((found := _STAND_IN.fullmatch(part)) and found[1])


def template(part: str) -> str:
    """Turns a part of a stand-in into a format string that takes the pieces of any such text."""
    escaped = part.replace("{", "{{").replace("}", "}}")
    return _STAND_IN.sub(lambda found: f"{{{int(found[1] or found[2])}}}", escaped)


def pattern_of(text: str, parts: Mapping[str, str]) -> re.Pattern[str]:
    """Matches texts with the skeleton of this stand-in, with a named group for each part."""
    places = sorted((text.index(part), name) for name, part in parts.items() if part)
    pattern, done = "", 0
    for start, name in places:
        part = _FUNCTION if name == "symbol" else _generalised(parts[name])
        pattern += f"{_generalised(text[done:start])}(?P<{name}>{part})"
        done = start + len(parts[name])
    absent = "".join(f"(?P<{name}>){{0}}" for name, part in parts.items() if not part)
    return re.compile(pattern + _generalised(text[done:]) + absent, re.ASCII)


def _generalised(text: str) -> str:
    words = _STAND_IN.sub(lambda found: _BARE_WORD if found[1] else r"\d{1,9}+", re.escape(text))
    return words.replace(ARGUMENTS, r"\w++=[^()]*+")
