"""What a rule is. Each other module here that defines RULE is picked up with no other change."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from inspect import cleandoc

from triage.analysis.graph import Actor, Knot, WaitGraph
from triage.model import Confidence, Severity


class Tier(IntEnum):
    """Where two rules fit, the earlier tier says more of the cause and names the finding."""

    SIGNAL = 0
    FORK_AND_EXIT = 1
    INITIALISER = 2
    LOADER = 3
    INTERPRETER = 4
    POOL_AND_PYTHON = 5
    PLAIN = 6
    JOB = 7
    FALLBACK = 8


@dataclass(frozen=True)
class Claim:
    """A rule's words about this process. A claim on a knot leaves the rest to the knot."""

    summary: str
    fix: str
    example: str | None = None  # for this shape, in place of the rule's own
    actors: Sequence[Actor] = ()
    queued: Sequence[Actor] = ()
    severity: Severity = "deadlock"
    confidence: Confidence | None = None
    evidence: Sequence[str] = ()
    count: int = 1


@dataclass(frozen=True)
class Rule:
    name: str
    tier: Tier
    doc: str | None  # the module's docstring: one line on what it is, then why it hangs and the fix
    example: str
    explain: Callable[[Knot], Claim | None] = lambda knot: None
    search: Callable[[WaitGraph], Iterable[Claim]] = lambda graph: ()  # for faults with no knot

    @property
    def title(self) -> str:
        return cleandoc(self.doc or "").partition("\n")[0]

    @property
    def page(self) -> str:
        return (
            f"## {self.name}\n\n{cleandoc(self.doc or '')}\n\n```\n{cleandoc(self.example)}\n```\n"
        )
