"""Snapshot -> Analysis: which actors are stuck, how sure that is, and the verdict.

Each stage is a pure function of the ones before it. In the order to read them:

    calls.py, stack.py      what one stack shows by itself
    activity.py, actors.py  what each thread or task does, and whether it moves
    standing.py             whether it is idle or mid-task; service_standing.py, in a service
    waits.py                the resource that each actor waits for
    processes.py            indexes of each process's actors
    clues/                  evidence on who can release a resource, each with its basis
    candidates.py           everyone whom no fact rules out as a releaser, and the best guess
    job.py, collectives.py  the same for the ranks of a distributed job, and their collectives
    progress.py, graph.py   the resources that will never be released
    late_ranks.py           whether the ranks that a collective waits for are on their way
    reasons.py              why each of the other actors is fine, if it is
    outcomes/               knots and crashes become findings, and an actor with no reason a lead
    outcomes/evidence.py    the bases of a knot's edges, and the doubts about it
    grading.py              that evidence -> a confidence
    outcomes/stalled.py     whether an outcome has held something up for long enough
    verdict.py              the verdict that the outcomes earn
"""

from dataclasses import dataclass

from triage.analysis.graph import Graph, graph_of
from triage.analysis.outcomes import outcomes_of
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.verdict import verdict_of
from triage.catalogue import Catalogue
from triage.model.diagnosis import Verdict
from triage.model.snapshot import Snapshot


@dataclass(frozen=True)
class Analysis:
    graph: Graph
    outcomes: tuple[Outcome, ...]
    verdict: Verdict


def analyse(snapshot: Snapshot, catalogue: Catalogue) -> Analysis:
    graph = graph_of(snapshot, catalogue)
    outcomes = outcomes_of(graph)
    return Analysis(graph, outcomes, verdict_of(outcomes, snapshot))
