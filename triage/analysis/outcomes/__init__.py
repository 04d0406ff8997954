"""Graph -> outcomes: faults first, then hazards, then leads."""

from collections.abc import Iterator

from triage.analysis.actors import Actor
from triage.analysis.crashes import crash_of
from triage.analysis.graph import Graph
from triage.analysis.job import Job
from triage.analysis.outcomes import grading
from triage.analysis.outcomes.knots import knot_outcomes, timed_cycles
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.outcomes.stalls import stall_outcomes
from triage.model.kinds import LOCKS, OF_INTERPRETER

_NOT_BLOCKING = OF_INTERPRETER | {"running", "unknown", "spin", "python-wait", "python-lock"}


def outcomes_of(graph: Graph, job: Job) -> tuple[Outcome, ...]:
    if any(process.origin == "audit" for process in graph.snapshot.processes):
        return tuple(_gil_hazards(graph, set()))  # those waits have ended
    crashes = list(_crashes(graph))
    faults = [*knot_outcomes(graph), *_of_job(job)]
    if any(crash.is_sure for crash in crashes):
        # The others queue behind the dead thread, so a guess about them would only mislead.
        hung_in_dying = {crash.actors[0] for crash in crashes if crash.actors[0].kind in LOCKS}
        faults = [fault for fault in faults if fault.is_sure or fault.actors[0] in hung_in_dying]
    told = {actor for each in (*faults, *crashes) for actor in (*each.actors, *each.queued)}
    hazards = [*timed_cycles(graph), *_gil_hazards(graph, told)]
    told.update(a for each in hazards if each.shape == "cycle" for a in each.actors + each.queued)
    stalls = stall_outcomes(graph, told, ranks_work=bool(job.having("working")))
    return (*faults, *crashes, *hazards, *stalls)


def _crashes(graph: Graph) -> Iterator[Outcome]:
    for scene in graph.scenes:
        signalled = (actor for actor in scene.actors if actor.thread.signal)
        for actor in dict.fromkeys([*scene.distinct, *signalled]):
            if crash := crash_of(actor):
                confidence = grading.OF_CRASH[crash.sign]
                yield Outcome("crash", "crash", (actor,), confidence=confidence, crash=crash)


def _of_job(job: Job) -> Iterator[Outcome]:
    if not (sides := job.by_collective()):
        return
    waiting = [leader for _, leaders in sides for leader in leaders]
    absent = job.having("stuck", "blocked", "unclear")
    late = min(absent, key=lambda cohort: cohort.status == "unclear", default=None)
    names = {name for name, _ in sides} - {"a collective"}
    differ = len(names) > 1 or (names == {"recv"} and len(waiting) > 1)
    if late and (late.status == "stuck" or not job.having("working")):
        actors, confidence = (*late.leaders, waiting[0]), grading.of_straggler(job, late)
        yield Outcome("straggler", "deadlock", actors, (), (), tuple(waiting[1:]), confidence)
    elif job.having("working"):
        return
    elif differ:
        (_, (usual, *rest)), confidence = sides[0], grading.of_mismatch(job)
        odd = waiting[len(rest) + 1 :]
        yield Outcome("mismatch", "deadlock", (*odd, usual), (), (), tuple(rest), confidence)
    elif job.missing:
        yield Outcome("straggler", "deadlock", (waiting[0],), queued=tuple(waiting[1:]))


def _gil_hazards(graph: Graph, told: set[Actor]) -> Iterator[Outcome]:
    if graph.catalogue.messages_with("gil-assertion", graph.snapshot.messages):
        yield Outcome("gil-held", "hazard", (), confidence="proven", harmless=True)
    for scene in graph.scenes:
        audited = scene.process.origin == "audit"
        for actor in scene.actors if audited else scene.distinct:
            blocks = actor.kind not in _NOT_BLOCKING and actor not in told
            if blocks and (confidence := grading.of_gil_hold(actor, graph)):
                count = actor.thread.hits or 1
                yield Outcome("gil-held", "hazard", (actor,), (), (), (), confidence, True, count)
