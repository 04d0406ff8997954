"""Outcomes -> findings and leads. A rule names an outcome and words it, and changes nothing."""

import importlib
import pkgutil
from collections.abc import Mapping
from functools import cache
from inspect import cleandoc
from typing import NamedTuple

from triage.analysis import Analysis
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.waits import Resource
from triage.explain import story
from triage.explain.case import Case, language_of
from triage.explain.rule import Claim, Rule
from triage.model.diagnosis import Finding
from triage.names import capitalised


class Named(NamedTuple):
    case: Case
    rule: Rule
    claim: Claim

    @property
    def resources(self) -> list[Resource]:
        """Its own, and what its actors wait for."""
        waits = map(self.case.graph.waits.get, self.case.actors)
        return list(dict.fromkeys([*self.case.outcome.resources, *filter(None, waits)]))


@cache
def all_rules() -> list[Rule]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    rules = [module.RULE for module in modules if hasattr(module, "RULE")]
    return sorted(rules, key=lambda rule: (rule.tier, rule.name))


def named(outcome: Outcome, analysis: Analysis) -> Named:
    """By the first rule that fits. Each shape has one that fits all of its outcomes."""
    case = Case(outcome, analysis)
    claims = ((rule, rule.explain(case)) for rule in all_rules() if outcome.shape in rule.shapes)
    return next(Named(case, rule, claim) for rule, claim in claims if claim)


def finding_of(found: Named, numbers: Mapping[Resource, int]) -> Finding:
    case, rule, claim = found
    outcome = case.outcome
    summary = capitalised(claim.summary)
    if outcome.severity == "hazard" and outcome.shape == "cycle":
        summary = f"Until a timeout ends it: {claim.summary}"
    examples = claim.examples or rule.examples
    editing = claim.editing or next(iter(outcome.actors), None)
    example = examples.get(language_of(editing)) if editing else None
    return Finding(
        rule=rule.name,
        severity=outcome.severity or "stall",
        confidence=outcome.confidence,
        summary=summary,
        threads=tuple(actor.ref for actor in outcome.actors),
        queued=tuple(actor.ref for actor in outcome.queued),
        resources=tuple(numbers[resource] for resource in found.resources),
        columns=story.columns(case),
        evidence=(*story.evidence(case), *claim.evidence),
        fix=claim.fix,
        example=cleandoc(example or next(iter(examples.values()))),
        count=outcome.count,
    )
