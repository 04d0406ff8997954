"""Snapshot -> Analysis. docs/extending.md describes the stages."""

from dataclasses import dataclass

from triage.analysis.graph import Graph, graph_of
from triage.analysis.job import Job, job_of
from triage.analysis.outcomes import outcomes_of
from triage.analysis.outcomes.grading import verdict_of
from triage.analysis.outcomes.outcome import Outcome
from triage.catalogue import Catalogue
from triage.model.diagnosis import Verdict
from triage.model.snapshot import Snapshot


@dataclass(frozen=True)
class Analysis:
    graph: Graph
    job: Job
    outcomes: tuple[Outcome, ...]
    verdict: Verdict


def analyse(snapshot: Snapshot, catalogue: Catalogue) -> Analysis:
    graph = graph_of(snapshot, catalogue)
    job = job_of(graph)
    outcomes = outcomes_of(graph, job)
    return Analysis(graph, job, outcomes, verdict_of(outcomes, snapshot))
