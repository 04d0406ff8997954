"""Snapshot -> Diagnosis."""

from triage.analysis import wait_graph
from triage.analysis.graph import Actor, Wanted
from triage.analysis.groups import doing, groups_of
from triage.analysis.outlook import Outlook, explanations_for, outlook_of
from triage.analysis.ranks import Job, job_of
from triage.catalogue import Catalogue
from triage.model import (
    Basis,
    Diagnosis,
    Edge,
    Finding,
    PileUp,
    RankGroup,
    Resource,
    Snapshot,
    State,
    Verdict,
)
from triage.rules import Found, apply_rules, finding_of

_MOST_PILES = 20
_MOST_APART = 12


def diagnose(snapshot: Snapshot, catalogue: Catalogue) -> Diagnosis:
    graph = wait_graph(snapshot, catalogue)
    found = apply_rules(graph)
    job = job_of(graph)
    faults = [each for each in found if each.severity != "hazard"]
    outlook = outlook_of(graph, job, {a for each in faults for a in (*each.actors, *each.queued)})
    piles = outlook.piles[:_MOST_PILES]

    shown = [*(w for each in found for w in each.resources), *(pile.wanted for pile in piles)]
    numbers = {wanted: number for number, wanted in enumerate(dict.fromkeys(shown))}
    findings = tuple(finding_of(graph, each, numbers) for each in found)
    verdict, summary = _verdict(findings, outlook, has_stacks=bool(snapshot.processes))
    unsure = verdict == "inconclusive"
    gaps = [gap for gap in outlook.gaps if gap != summary and gap not in (p.text for p in piles)]
    others = [explanations_for(wanted) for each in faults[:1] for wanted in each.resources[:3]]
    notes = dict.fromkeys([*gaps, *others, *outlook.explanations] if unsure else [])
    if verdict in ("inconclusive", "no-deadlock"):
        notes.update(dict.fromkeys(outlook.caveats))
    apart = {actor for each in found[:_MOST_APART] for actor in each.actors[:_MOST_APART]}
    return Diagnosis(
        verdict=verdict,
        summary=summary,
        findings=findings,
        notes=tuple(notes),
        next_commands=tuple(outlook.commands) if unsure else (),
        pile_ups=tuple(
            PileUp(numbers[pile.wanted], tuple(actor.ref for actor in pile.waiters), pile.text)
            for pile in piles
        ),
        ranks=_rank_groups(job),
        groups=tuple(groups_of(graph, _states(faults), apart)),
        resources=tuple(map(_resource, numbers)),
        processes=snapshot.processes,
        messages=snapshot.messages,
        unreadable=snapshot.unreadable,
        unreadable_count=snapshot.unreadable_count,
        warnings=snapshot.warnings,
    )


def _verdict(
    findings: tuple[Finding, ...], outlook: Outlook, has_stacks: bool
) -> tuple[Verdict, str]:
    for finding in findings:
        if finding.severity != "hazard" and finding.confidence != "possible":
            return finding.severity, finding.summary
    if findings and (findings[0].severity != "hazard" or not has_stacks):
        return "inconclusive", findings[0].summary
    if outlook.gaps:
        return "inconclusive", outlook.gaps[0]
    return "no-deadlock", outlook.all_clear


def _states(faults: list[Found]) -> dict[Actor, State]:
    states: dict[Actor, State] = {}
    for each in reversed(faults):
        state: State = "blocked" if each.confidence == "possible" else "stuck"
        states.update(dict.fromkeys(each.queued, "blocked"))
        states.update(dict.fromkeys(each.actors, "crashed" if each.severity == "crash" else state))
    return states


def _resource(wanted: Wanted) -> Resource:
    basis: Basis = "read" if wanted.read else "inferred"
    reason = "its wait was read" if wanted.read else "its frames show the wait"
    return Resource(
        wanted.kind,
        wanted.name,
        wanted.address,
        waiters=tuple(Edge(a.ref, basis, reason, a.shape.site) for a in wanted.waiters),
        holders=tuple(Edge(h.actor.ref, h.basis, h.reason, h.frame) for h in wanted.holds),
    )


def _rank_groups(job: Job) -> tuple[RankGroup, ...]:
    groups = []
    for index, cohort in enumerate(job.cohorts):
        lead = cohort.leads[0]
        text = f"in {cohort.collective}" if cohort.collective else doing(lead)
        text = "is" if lead.kind == "unknown" else text
        where = f"{', from' if cohort.collective else ' in'} {cohort.where}"
        odd = len(cohort.leads) < len(job.cohorts[0].leads) or (index > 0 and not cohort.collective)
        processes = tuple(actor.ref.process for actor in cohort.leads)
        groups.append(RankGroup(processes, lead.ref, text + where, odd))
    return tuple(groups)
