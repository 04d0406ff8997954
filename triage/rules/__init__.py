"""WaitGraph -> findings."""

import importlib
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from inspect import cleandoc

from triage.analysis.graph import Actor, Hold, Knot, WaitGraph, Wanted
from triage.analysis.processes import stuck_workers
from triage.model import Confidence, Finding, Severity, weakest
from triage.names import capitalised
from triage.rules.rule import Claim, Rule
from triage.rules.story import column, evidence

_SEVERITIES: list[Severity] = ["deadlock", "crash", "hazard"]
_MOST_COLUMNS = 12
_MOST_FINDINGS = 200


@cache
def all_rules() -> list[Rule]:
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    modules = [importlib.import_module(f"{__name__}.{name}") for name in names]
    rules = [module.RULE for module in modules if hasattr(module, "RULE")]
    return sorted(rules, key=lambda rule: (rule.tier, rule.name))


@dataclass
class Found:
    rule: Rule
    claim: Claim
    severity: Severity
    confidence: Confidence
    actors: list[Actor]
    queued: list[Actor]
    resources: list[Wanted]
    holds: list[Hold] = field(default_factory=list)
    count: int = 1


def apply_rules(graph: WaitGraph) -> list[Found]:
    """One finding for each cause, the root cause first."""
    found = [*_of_knots(graph), *_of_searches(graph)]
    found.sort(
        key=lambda f: (_SEVERITIES.index(f.severity), f.confidence == "possible", f.rule.tier)
    )
    kept: list[Found] = []
    blamed: set[tuple[Severity, Actor]] = set()
    for each in found:
        keys = {(each.severity, actor) for actor in each.actors}
        if each.rule.tier.name == "JOB" or blamed.isdisjoint(keys):
            kept.append(each)
            blamed |= keys | {(each.severity, actor) for actor in each.queued}
    # A guess about a deadlock must not stand before a crash that is certain.
    if any(f.severity == "crash" and f.confidence != "possible" for f in kept):
        kept = [f for f in kept if f.severity != "deadlock" or f.confidence != "possible"]
    for parent in (a for a in graph.one_of_each() if a.kind == "worker"):
        workers = set(stuck_workers(graph, parent))
        if cause := next((each for each in kept if workers.intersection(each.actors)), None):
            cause.queued.append(parent)
    return kept[:_MOST_FINDINGS]


def _of_knots(graph: WaitGraph) -> Iterator[Found]:
    alike: dict[object, Found] = {}
    for knot in graph.knots:
        key = knot.timed, knot.confidence, *(actor.shape for actor in knot.actors)
        if first := alike.get(key):
            first.count += 1
            first.queued += [*knot.actors, *knot.queued]
        elif found := _explained(knot):
            alike[key] = found
            yield found


def _explained(knot: Knot) -> Found | None:
    for rule in all_rules():
        if claim := rule.explain(knot):
            actors = list(claim.actors or knot.actors)
            return Found(
                rule,
                claim,
                severity="hazard" if knot.timed else claim.severity,
                confidence=weakest(knot.confidence, claim.confidence or "proven"),
                actors=actors,
                queued=[actor for actor in knot.queued if actor not in actors[:_MOST_COLUMNS]],
                resources=list(dict.fromkeys([*knot.resources, *_wanted_by(actors)])),
                holds=[
                    *knot.holds,
                    *(h for a in claim.actors for h in a.holds if h not in knot.holds),
                ],
            )
    return None


def _of_searches(graph: WaitGraph) -> Iterator[Found]:
    for rule in all_rules():
        for claim in rule.search(graph):
            actors = list(claim.actors)
            holds = [hold for actor in actors[:_MOST_COLUMNS] for hold in actor.holds]
            resources = [*(hold.wanted for hold in holds), *_wanted_by(actors[:_MOST_COLUMNS])]
            confidence = claim.confidence or "likely"
            yield Found(
                rule, claim, claim.severity, confidence, actors, list(claim.queued),
                list(dict.fromkeys(resources)), holds, claim.count,
            )  # fmt: skip


def _wanted_by(actors: list[Actor]) -> list[Wanted]:
    return [actor.wants for actor in actors if actor.wants]


def finding_of(graph: WaitGraph, found: Found, numbers: dict[Wanted, int]) -> Finding:
    claim, shown = found.claim, found.actors[:_MOST_COLUMNS]
    holds = [hold for hold in found.holds if hold.actor in shown]
    summary = capitalised(claim.summary)
    if found.severity == "hazard" and claim.severity == "deadlock":
        summary = f"Until a timeout ends it: {claim.summary}"
    return Finding(
        rule=found.rule.name,
        severity=found.severity,
        confidence=found.confidence,
        summary=summary,
        threads=tuple(actor.ref for actor in found.actors),
        queued=tuple(actor.ref for actor in found.queued),
        resources=tuple(numbers[wanted] for wanted in found.resources),
        columns=tuple(column(a, [h for h in holds if h.actor is a]) for a in shown),
        evidence=(*evidence(graph, holds)[:_MOST_COLUMNS], *claim.evidence),
        fix=claim.fix,
        example=cleandoc(claim.example or found.rule.example),
        count=found.count,
    )
