"""What a rule is. The rules themselves are in `triage/rules`, which also states their order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import cleandoc

from triage.analysis.actors import Actor
from triage.analysis.outcomes.outcome import Shape
from triage.explain.case import Case
from triage.explain.fix import Fix, filled_in
from triage.explain.places import Language

Examples = Mapping[Language, str]
KNOTS: tuple[Shape, ...] = ("cycle", "orphan")


@dataclass(frozen=True)
class Claim:
    """A rule's words about one outcome."""

    summary: str
    fix: Fix
    examples: Examples | str | None = None  # in place of the rule's own; a text fits any language
    editing: Actor | None = None  # whose code the fix changes, if not the first actor's
    evidence: Sequence[str] = ()
    names_request: bool = False  # the summary opens with it already


@dataclass(frozen=True)
class Rule:
    name: str
    doc: str | None  # the module's docstring: one line on what it is, then why it hangs and the fix
    examples: Examples  # by language; the first is for the rule's page
    explain: Callable[[Case], Claim | None]
    shapes: tuple[Shape, ...] = ("cycle",)  # the outcomes that it is asked about

    @property
    def title(self) -> str:
        return cleandoc(self.doc or "").partition("\n")[0]

    @property
    def general_fix(self) -> str:
        """The docstring's last paragraph, for a case whose place is not known."""
        text = " ".join(cleandoc(self.doc or "").rpartition("\n\n")[2].split())
        return text[:1].lower() + text[1:]

    @property
    def page(self) -> str:
        language, example = next(iter(self.examples.items()))
        return (
            f"## {self.name}\n\n{cleandoc(self.doc or '')}\n\n"
            f"For example, in {language}:\n\n```\n{filled_in(example, {})}\n```\n"
        )
