"""Masks passwords, tokens and keys in text from a target, since reports are made to be shared."""

import re

_MASK = "***"
_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credential|(?:api|access|private|auth)[-_]?key)"
)
_QUOTED = r"""(?P<quote>["'])(?P<secret>(?:(?!(?P=quote))[^\\]|\\.)+)"""
# In each, the group `secret` is what to mask.
_ANYWHERE = [
    r"://[^\s/:@]*:(?P<secret>[^\s/]+)@",
    rf"[?&;][\w-]*(?:{_NAME}|key|sig|signature)=(?P<secret>[^\s&;\"']+)",
    r"\b(?:Bearer|Basic) (?P<secret>[\w.~+/=-]{12,})",
    # Providers give their tokens a prefix so that they can be found.
    r"\b(?P<secret>(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[abps]-|AKIA|eyJ)[\w.-]{16,})",
    # An assignment, a keyword argument or a dict's entry; or, as gdb prints it, `pwd=0x10 "a"`.
    rf"""{_NAME}\w{{0,40}}["'\]]{{0,2}} ?[=:] ?(?:0x\w+ (?:<[^>]*> )?|[bf])?{_QUOTED}""",
    # A connection string, such as "host=db password=a".
    rf"""["'][^"']{{0,200}}?{_NAME}=(?P<secret>[^\s"';&{{%]+)""",
]
_IN_COMMANDS = [
    rf"{_NAME}[\w-]{{0,40}}=(?P<secret>[^\s`]+)",
    rf"\s--?[\w-]{{0,40}}{_NAME} (?P<secret>[^\s-][^\s`]*)",
    r"\b(?:mysql|mariadb)\w* (?:.* )?-p(?P<secret>[^\s`]+)",
]
_PATTERNS = [re.compile(each, re.IGNORECASE) for each in _ANYWHERE]
_COMMAND_PATTERNS = [re.compile(each, re.IGNORECASE) for each in (*_ANYWHERE, *_IN_COMMANDS)]


def masked(text: str) -> str:
    """In code and in printed arguments only literals are masked, and no variable's name."""
    return _without(_PATTERNS, text)


def masked_command(text: str) -> str:
    """In a command line or a line of a log, a value needs no quotes."""
    return _without(_COMMAND_PATTERNS, text)


def _without(patterns: list[re.Pattern[str]], text: str) -> str:
    for pattern in patterns:
        text = pattern.sub(_with_mask, text)
    return text


def _with_mask(found: re.Match[str]) -> str:
    start, end = (at - found.start() for at in found.span("secret"))
    return found[0][:start] + _MASK + found[0][end:]
