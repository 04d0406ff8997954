"""Graph -> outcomes: faults first, then hazards, then leads."""

from collections.abc import Iterator
from dataclasses import replace

from triage.analysis.actors import Actor
from triage.analysis.grading import Evidence
from triage.analysis.graph import Graph
from triage.analysis.outcomes.crashes import crash_of
from triage.analysis.outcomes.gil_hazards import gil_hazards
from triage.analysis.outcomes.inversions import inversions
from triage.analysis.outcomes.knots import knot_outcomes, timed_cycles
from triage.analysis.outcomes.leads import lead_outcomes
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.outcomes.predictions import predictions
from triage.analysis.outcomes.ranks import rank_faults, rank_leads
from triage.analysis.outcomes.stalled import is_stalled
from triage.model.kinds import LOCKS


def outcomes_of(graph: Graph) -> tuple[Outcome, ...]:
    if any(process.origin == "audit" for process in graph.snapshot.processes):
        return *predictions(graph), *gil_hazards(graph, set())  # what an audit records has ended
    crashes = list(_crashes(graph))
    found = [*knot_outcomes(graph), *timed_cycles(graph)]
    found += list(rank_faults(graph, found))
    if any(crash.is_sure for crash in crashes):
        # The others queue behind the dead thread, so a guess about them would only mislead.
        dying = {crash.actors[0] for crash in crashes if crash.actors[0].kind in LOCKS}
        found = [each for each in found if each.is_sure or each.actors[0] in dying]
    faults = [replace(fault, is_stalled=is_stalled(fault, graph)) for fault in (*found, *crashes)]
    in_a_fault: set[Actor] = {actor for fault in faults for actor in fault.everyone}
    hazards = (*inversions(graph), *gil_hazards(graph, in_a_fault))
    of_ranks = [replace(o, is_stalled=is_stalled(o, graph)) for o in rank_leads(graph, in_a_fault)]
    # A late rank keeps its own lead, which says more of why it is late.
    told = in_a_fault.union(a for o in of_ranks for a in o.everyone if _is_told_of(a, graph))
    return (*faults, *hazards, *of_ranks, *lead_outcomes(graph, told))


def _is_told_of(actor: Actor, graph: Graph) -> bool:
    return actor.kind == "collective" or graph.process_of(actor).facts.origin == "remains"


def _crashes(graph: Graph) -> Iterator[Outcome]:
    for process in graph.processes:
        signalled = (actor for actor in process.actors if actor.thread.signal)
        for actor in dict.fromkeys([*process.relevant, *signalled]):
            if crash := crash_of(actor):
                evidence = Evidence((crash.basis,))
                yield Outcome("crash", "crash", (actor,), evidence=evidence, crash=crash)
