"""Takes the values out of a SQL statement, since reports are made to be shared."""

import re

from triage.names import shorten

_LONGEST = 160
# Each may be cut off by the end of the text.
_VALUE = re.compile(
    r"""
    (?P<comment>--[^\n]* | /\*.*?(?:\*/|$))
    | (?:\b[EBXN]|\b_binary\ ?)?'(?:[^']|'')*(?:'|$)
    | "[^"]*(?:"|$)
    | \$(?P<tag>[A-Za-z_]*)\$.*?(?:\$(?P=tag)\$|$)
    | (?<![\w$])\d[\w.]*
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_FROM_FIRST_QUOTE = re.compile(r"""['"$].*""", re.DOTALL)
_QUOTED_NAME = re.compile(r'"\w+"')


def without_values(statement: str, quotes_names: bool = True) -> str:
    """MySQL also writes a string in double quotes, where the others write a name."""
    if "\\" in statement:  # whether it escapes a quote depends on the server's settings
        statement = _FROM_FIRST_QUOTE.sub("? …", statement)

    def replacement(found: re.Match[str]) -> str:
        if found["comment"]:
            return " "
        return found[0] if quotes_names and _QUOTED_NAME.fullmatch(found[0]) else "?"

    return shorten(" ".join(_VALUE.sub(replacement, statement).split()), _LONGEST)
