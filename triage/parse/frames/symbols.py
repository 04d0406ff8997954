"""Turns the many spellings of a symbol into one."""

import re

import pycxxfilt

_NO_NAME = re.compile(r"\?+$|n/a$|___lldb_unnamed_symbol|0x[0-9a-f]+$|<unknown>$|$")
_DECORATION = re.compile(
    r"(?:@+|[ ]?(?=GLIBC(?:XX)?_\d))(?:GLIBC|CXXABI|GCC|plt|[A-Z]+_\d)[\w.]*"
    r"| ?\[(?:clone [^\]]{0,99}|abi:\w+|PAC|inlined|opt)\]"
    r"|\.(?:lto_priv|constprop|isra|part|cold|llvm|localalias)\b[\w.]*"
    r"|(?<=[a-z])\.\d+$"
    r"|::h[0-9a-f]{16}\b"
    r"|(?<=\w)(?<!operator)\+(?:0x)?[0-9a-f]+$"
)
# Matches a name that needs neither demangling nor tidying.
_is_plain = re.compile(
    r"(?!0x|_+[ZR]|___lldb)\w++(?>(?:::(?!h[0-9a-f]{16})\w++)*)", re.ASCII
).fullmatch
_RUST_ESCAPE = re.compile(r"\$(LT|GT|LP|RP|RF|BP|SP|C|u[2-7][0-9a-f])\$")
_RUST_ESCAPES = dict(zip(["LT", "GT", "LP", "RP", "RF", "BP", "SP", "C"], "<>()&*@,", strict=True))
_LONGEST_MANGLED = 4096  # the demangler recurses, and a name can expand a great deal


def demangled(symbol: str) -> str:
    if not symbol.startswith(("_Z", "__Z", "_R")) or len(symbol) > _LONGEST_MANGLED:
        return symbol
    name = symbol.removeprefix("_") if symbol.startswith("__") else symbol
    demangle = pycxxfilt.itanium_demangle if name[1] == "Z" else pycxxfilt.rust_demangle
    try:
        return demangle(re.split("[@.]", name)[0] if "$" not in name else name) or symbol
    except ValueError:
        return symbol


def tidied(function: str) -> str | None:
    """The name without versions, clone suffixes and hashes, or None for a placeholder."""
    if _is_plain(function):
        return function
    if _NO_NAME.match(function):
        return None
    function = _DECORATION.sub("", function).removeprefix("::")
    if "$" in function and _RUST_ESCAPE.search(function):
        function = re.sub(r"(^|::)_\$", r"\1$", function).replace("..", "::")
        function = _RUST_ESCAPE.sub(
            lambda match: _RUST_ESCAPES.get(match[1]) or chr(int(match[1][1:], 16)), function
        )
    return function.strip() or None


def function_in(symbol: str) -> str | None:
    """`grammar.function_name`, which loads lark only when it is called."""
    from triage.parse.frames.grammar import function_name

    return function_name(symbol)
