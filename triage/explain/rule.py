"""What a rule is. Each other module here that defines RULE is picked up with no other change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from inspect import cleandoc

from triage.analysis.actors import Actor
from triage.analysis.outcomes.outcome import Shape
from triage.explain.case import Case, Language

Examples = Mapping[Language, str]
KNOTS: tuple[Shape, ...] = ("cycle", "orphan")


class Tier(IntEnum):
    """Where two rules fit, the earlier tier says more of the cause and names the outcome."""

    SIGNAL = 0
    FORK_AND_EXIT = 1
    INITIALISER = 2
    LOADER = 3
    INTERPRETER = 4
    WORK = 5
    PYTHON = 6
    PLAIN = 7
    JOB = 8
    FALLBACK = 9
    LEAD = 10


@dataclass(frozen=True)
class Claim:
    """A rule's words about one outcome."""

    summary: str
    fix: str
    examples: Examples | None = None  # for this shape, in place of the rule's own
    editing: Actor | None = None  # whose code the fix changes, if not the first actor's
    evidence: Sequence[str] = ()


@dataclass(frozen=True)
class Rule:
    name: str
    tier: Tier
    doc: str | None  # the module's docstring: one line on what it is, then why it hangs and the fix
    examples: Examples  # the first serves for a language that has none
    explain: Callable[[Case], Claim | None]
    shapes: tuple[Shape, ...] = ("cycle",)  # the outcomes that it is asked about

    @property
    def title(self) -> str:
        return cleandoc(self.doc or "").partition("\n")[0]

    @property
    def page(self) -> str:
        language, example = next(iter(self.examples.items()))
        return (
            f"## {self.name}\n\n{cleandoc(self.doc or '')}\n\n"
            f"For example, in {language}:\n\n```\n{cleandoc(example)}\n```\n"
        )
