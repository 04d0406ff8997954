"""The lock guards among the locals that gdb's `bt full` prints."""

import re

from triage.model.snapshot import LockUse

# The member that points at the lock, in libstdc++, libc++, abseil, Boost and Rust. With
# `set print pretty`, each member has a line of its own.
_MEMBER = re.compile(
    r"(?:^|\w+ = \{)(?P<name>_M_device|_M_pm|__m_|mu_) = @?0x(?P<address>[0-9a-f]{5,16})\b"
    r"|\w+ = \{m = 0x(?P<boost>[0-9a-f]{5,16})\b[^{}]{0,200}, is_locked = true"
    r"|\w+ = [\w:]*(?:Mutex|RwLock(?P<read>Read)?\w*)Guard<.{0,999}?> \{"
    r".{0,999}?\b(?:lock|inner_lock|mutex|rwlock): 0x(?P<rust>[0-9a-f]{5,16})\b"
)
_UNLOCKED = re.compile(r"\b(?:_M_owns|__owns_) = (?:false|<optimized out>|\d)")


def read_local(line: str, frame: int, uses: list[LockUse]) -> bool:
    """Adds to `uses`, or takes back the last, if this line is about a guard."""
    if found := _MEMBER.match(line):
        address = int(found["address"] or found["boost"] or found["rust"], 16)
        shared = bool(found["read"]) or found["name"] == "_M_pm"
        uses.append(LockUse(frame, "local", address=address, shared=shared))
    unlocked = _UNLOCKED.search(line, 0, 2000) if found else _UNLOCKED.match(line)
    if unlocked and uses and uses[-1].frame == frame:
        uses.pop()
    return bool(found or unlocked)
