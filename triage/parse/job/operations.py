"""One name for each collective, however a recorder or a log spells it."""

import re
from functools import lru_cache

from triage.model.job import RECEIVE, SEND

COALESCED = "coalesced"  # stands for the several calls that were recorded just before it

# The first that is part of a name counts: NCCL's barrier is `all_reduce_barrier`.
_NAMES = (
    "barrier", "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "reduce",
    "gather", "scatter", SEND, RECEIVE, COALESCED,
)  # fmt: skip
# The others allow uneven parts, or are given a list on one rank alone.
EQUALLY_SIZED = ("all_reduce", "broadcast", "reduce")
_PEER = re.compile(r"(?:->|<-)(\d{1,7})")


@lru_cache(maxsize=1 << 10)
def operation_in(text: str) -> str | None:
    """`nccl:_all_gather_base` and `ALLGATHER` are both `all_gather`."""
    letters = text[:100].lower().replace("_", "")
    return next((name for name in _NAMES if name.replace("_", "") in letters), None)


def peer_in(text: str) -> int | None:
    """`nccl:send 0->3` gives 3, which is an index into the group's members."""
    found = _PEER.search(text)
    return int(found[1]) if found else None
