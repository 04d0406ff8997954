"""Snapshot -> Diagnosis."""

from triage.analysis import Analysis, analyse
from triage.analysis.clues.clue import Strength
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.waits import Resource as Wanted
from triage.catalogue import Catalogue
from triage.explain import notes, phrases
from triage.explain.case import Case
from triage.explain.groups import groups_of
from triage.explain.next_commands import next_commands
from triage.explain.ranks import rank_groups
from triage.explain.story import edge_basis
from triage.explain.wait_reasons import wait_reason
from triage.model.diagnosis import Diagnosis, Edge, Finding, Group, PileUp, Resource, Severity
from triage.model.kinds import LOCKS
from triage.model.snapshot import Snapshot
from triage.names import capitalised
from triage.pipeline.secrets import without_secrets
from triage.rules import Named, all_rules, finding_of, named

_SEVERITIES: list[Severity | None] = ["deadlock", "crash", "hazard"]
_MOST_FINDINGS, _MOST_LEADS, _MOST_PILES = 200, 10, 20


def diagnose(snapshot: Snapshot, catalogue: Catalogue) -> Diagnosis:
    return diagnosis_of(analyse(without_secrets(snapshot), catalogue))


def diagnosis_of(analysis: Analysis) -> Diagnosis:
    graph, snapshot = analysis.graph, analysis.graph.snapshot
    found, leads = _findings(analysis), _leads(analysis)
    piles = _piles(analysis)
    reported = [each.case.outcome for each in (*found, *leads)]
    shown = [resource for each in (*found, *leads) for resource in each.resources]
    shown += [outcome.resources[0] for outcome in piles]
    numbers = {resource: number for number, resource in enumerate(dict.fromkeys(shown))}
    findings = tuple(finding_of(each, numbers) for each in found)
    lead_findings = tuple(finding_of(each, numbers) for each in leads)
    pile_ups = tuple(
        _pile_up(outcome, analysis, leads, numbers[outcome.resources[0]]) for outcome in piles
    )
    opening = next((each for each in reported if each.severity != "hazard"), None)
    groups = groups_of(graph, reported)
    summary = _summary(analysis, findings, lead_findings, groups)
    subject = None if opening else notes.subject(analysis)
    return Diagnosis(
        verdict=analysis.verdict,
        summary=summary,
        findings=findings,
        leads=lead_findings,
        notes=tuple(note for note in notes.notes(analysis, opening) if note != summary),
        next_commands=next_commands(analysis),
        pile_ups=pile_ups,
        ranks=rank_groups(graph, opening),
        groups=groups,
        resources=tuple(_resource(graph, resource) for resource in numbers),
        processes=snapshot.processes,
        messages=snapshot.messages,
        unreadable=snapshot.unreadable,
        unreadable_count=snapshot.unreadable_count,
        warnings=snapshot.warnings,
        subjects=(subject.ref,) if subject else (),
    )


def _findings(analysis: Analysis) -> list[Named]:
    """Sure faults first, and among equals the one whose rule says most of the cause."""

    def order(outcome: Outcome) -> tuple[bool, bool, int]:
        severity = outcome.severity
        return severity == "hazard", not outcome.is_sure, _SEVERITIES.index(severity)

    outcomes = sorted((o for o in analysis.outcomes if o.severity in _SEVERITIES), key=order)
    found = [named(outcome, analysis) for outcome in outcomes[:_MOST_FINDINGS]]
    return sorted(found, key=lambda each: (order(each.case.outcome), all_rules().index(each.rule)))


def _leads(analysis: Analysis) -> list[Named]:
    if analysis.verdict in ("deadlock", "crash"):
        return []
    stalls = [outcome for outcome in analysis.outcomes if outcome.severity == "stall"]
    return [named(outcome, analysis) for outcome in stalls[:_MOST_LEADS]]


def _summary(
    analysis: Analysis,
    findings: tuple[Finding, ...],
    leads: tuple[Finding, ...],
    groups: tuple[Group, ...],
) -> str:
    faults = [finding for finding in findings if finding.severity != "hazard"]
    # A hazard is all that a log's message, ThreadSanitizer's report or a prediction has to say.
    is_of_past = any(each.shape == "inversion" or each.is_predicted for each in analysis.outcomes)
    in_a_log = findings if is_of_past or not analysis.graph.processes else ()
    opening = next(iter([*faults, *leads, *in_a_log]), None)
    return opening.summary if opening else notes.seen(analysis, {g.state for g in groups})


def _piles(analysis: Analysis) -> list[Outcome]:
    """Threads at a lock, or many in one other wait, that no finding covers."""
    piles = [
        outcome
        for outcome in analysis.outcomes
        if outcome.resources
        and (outcome.shape == "contention" or (outcome.shape == "unanswered" and outcome.queued))
    ]
    return sorted(piles, key=lambda outcome: -len(outcome.queued))[:_MOST_PILES]


def _pile_up(outcome: Outcome, analysis: Analysis, leads: list[Named], number: int) -> PileUp:
    kind = outcome.resources[0].kind
    waiters = [actor for actor in (*outcome.actors, *outcome.queued) if actor.kind == kind]
    if outcome.severity is None:
        text = notes.pile_text(Case(outcome, analysis))
    else:
        as_lead = next((lead for lead in leads if lead.case.outcome is outcome), None)
        text = capitalised((as_lead or named(outcome, analysis)).claim.summary)
    return PileUp(
        number, tuple(actor.ref for actor in waiters or outcome.resources[0].waiters), text
    )


def _resource(graph: Graph, wanted: Wanted) -> Resource:
    basis = edge_basis(wanted.basis)
    alike = {actor.stack: actor for actor in wanted.waiters}
    reasons = {stack: wait_reason(graph, wanted, actor) for stack, actor in alike.items()}
    # Every thread is a candidate of some sort, so only those that a report names are edges.
    is_stuck = wanted in graph.stuck
    holders = (clue for clue in graph.best[wanted] if is_stuck or clue.strength >= Strength.NEARBY)
    return Resource(
        "futex" if wanted.kind in ("unknown", "running") else wanted.kind,
        phrases.name_of(graph, wanted),
        wanted.address if wanted.kind in LOCKS or wanted.kind == "gil" else None,
        waiters=tuple(Edge(a.ref, basis, reasons[a.stack], a.stack.place) for a in wanted.waiters),
        holders=tuple(
            Edge(clue.actor.ref, edge_basis(clue.basis), clue.reason, clue.frame)
            for clue in holders
            if clue.actor
        ),
    )
