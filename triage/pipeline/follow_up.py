"""What an analysis of a capture leaves worth finding out: which hints, and whom to watch."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from triage.analysis import Analysis, analyse
from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.reasons import has_progressed
from triage.analysis.requests import awaited_jobs
from triage.analysis.waits import Resource
from triage.capture.live import Watch
from triage.capture.opened import Capture
from triage.capture.packages import with_packages
from triage.catalogue import Catalogue
from triage.hints.hinter import Hinter
from triage.model.kinds import LOCKS, SOCKETS, TRAITS
from triage.model.snapshot import LONG_WAIT
from triage.pipeline.secrets import without_secrets

_MOST_LOCK_THREADS, _MOST_OUTSIDERS = 64, 8


def analysed_with_hints(capture: Capture, catalogue: Catalogue) -> Analysis:
    """The costly hints are only sought where an actor is held up."""
    hinter = Hinter(capture, catalogue)
    analysis = analyse(hinter.with_wait_hints(without_secrets(capture.snapshot)), catalogue)
    if pids := _processes_in_question(analysis.graph):
        analysis = analyse(hinter.with_reach(analysis.graph.snapshot, pids), catalogue)
    if any(outcome.shape == "mismatch" for outcome in analysis.outcomes):
        analysis = analyse(hinter.with_branches(analysis.graph.snapshot), catalogue)
    if _is_about_a_lock(analysis):
        snapshot = hinter.with_lock_sites(analysis.graph.snapshot, _lock_threads(analysis))
        analysis = analyse(snapshot, catalogue)
    is_reported = any(outcome.severity for outcome in analysis.outcomes)
    return _with_packages(analysis, capture) if is_reported else analysis


def _with_packages(analysis: Analysis, capture: Capture) -> Analysis:
    """A report says whose code is at fault."""
    snapshot = analysis.graph.snapshot
    pairs = zip(snapshot.processes, capture.processes, strict=True)
    processes = tuple(with_packages(process, opened.source_path) for process, opened in pairs)
    if not any(process.packages for process in processes):
        return analysis
    return analyse(replace(snapshot, processes=processes), analysis.graph.catalogue)


def _processes_in_question(graph: Graph) -> set[int | None]:
    """Those with a Python wait that matters and that facts leave open, and those that share it."""
    pids: set[int | None] = set()
    for actor, wait in graph.waits.items():
        if _matters(actor, wait, graph) and not _is_accounted_for(actor, wait, graph):
            pids.add(graph.process_of(actor).facts.pid)
            pids.update(actor.awaited.sharers if actor.awaited else ())
            pids.update(actor.thread.reading.peers if actor.thread.reading else ())
    return pids


def _matters(actor: Actor, wait: Resource, graph: Graph) -> bool:
    is_pythons = actor.awaited or (TRAITS[wait.kind].across and actor.stack.python)
    if not is_pythons or actor.is_parked or (actor.idle and actor.stack.in_idle_pool):
        return False
    return not actor.idle or graph.holds_up_program(wait)


def _is_accounted_for(actor: Actor, wait: Resource, graph: Graph) -> bool:
    """Whether it is known who has to end the wait, so that no search could add anyone."""
    if (awaited := actor.awaited) is None:
        return actor.thread.request is not None
    loop = graph.process_of(actor).by_tid.get(actor.thread.task.loop) if actor.thread.task else None
    if loop and loop.stack.has("event-loop") and wait in graph.surely_stuck and wait.kind != "task":
        return False  # other code may cancel the task
    has_owner = wait.kind == "python-lock" and not awaited.is_plain_lock and actor.thread.request
    if has_owner and any(clue.is_fact for clue in graph.best[wait]):
        return True
    return wait.kind in ("task", "database-lock") or bool(awaited.capacity or awaited_jobs(actor))


def _is_about_a_lock(analysis: Analysis) -> bool:
    reported = (outcome for outcome in analysis.outcomes if outcome.severity)
    kinds = {actor.kind for outcome in reported for actor in outcome.everyone}
    return not kinds.isdisjoint({*LOCKS, "spin", "futex"})


def _lock_threads(analysis: Analysis) -> set[int]:
    """The threads whose native frames could have taken a lock, the most notable first."""
    actors = [actor for outcome in analysis.outcomes for actor in outcome.actors]
    actors += (actor for process in analysis.graph.processes for actor in process.weighed)
    # Threads with one stack may hold different locks, so they count too, as far as there is room.
    actors += (actor for process in analysis.graph.processes for actor in process.actors)
    native = list(dict.fromkeys(actor for actor in actors if actor.stack.native))
    return {actor.thread.tid or 0 for actor in native[:_MOST_LOCK_THREADS]}


def outsiders(analysis: Analysis) -> list[int]:
    """The processes beyond those captured that have a lock or a socket that a lead is about."""
    leads = (each.actors[0] for each in analysis.outcomes if each.severity == "stall")
    # Of a request, it is enough to name the peer.
    waiters = (a for a in leads if a.kind in LOCKS or (a.kind in SOCKETS and not a.thread.request))
    readings = (actor.thread.reading for actor in waiters if not actor.thread.query)
    peers = dict.fromkeys(pid for reading in readings if reading for pid in reading.peers)
    seen = {os.getpid(), *(process.pid for process in analysis.graph.snapshot.processes)}
    return [pid for pid in peers if pid not in seen][:_MOST_OUTSIDERS]


def undecided(analysis: Analysis) -> list[Actor]:
    """The waiters that have not waited long enough to tell a hang from a passing moment."""
    if analysis.verdict not in ("inconclusive", "no-deadlock"):
        return []
    actors: list[Actor] = []
    for outcome in analysis.outcomes:
        if outcome.shape != "unreadable":  # time would not make it any plainer
            actors += (a for a in outcome.everyone if a.mid_task or not outcome.is_harmless)
    keep_requests = (o for o in analysis.outcomes if o.shape == "computation" and not o.is_harmless)
    computing = [outcome.actors[0] for outcome in keep_requests if not outcome.resources]
    waiting = [a for a in actors if not (a.is_held_up or has_progressed(a) or a.kind == "running")]
    return [*computing, *waiting]


def watch_for(actors: Sequence[Actor], elapsed: float) -> Watch:
    """Lasts until each has waited for LONG_WAIT, or until all have been woken."""
    # A task has no time of its own, and a poller's only tells of its latest sleep.
    untimed = (
        a for a in actors if not (a.wakes_to_retry or a.thread.task or _works_when_it_has_gil(a))
    )
    timeable = [actor for actor in untimed if actor.motion is Motion.STILL]
    if len(timeable) < len(actors):
        return Watch(frozenset({None}), LONG_WAIT - elapsed)
    youngest = min((actor.since or 0 for actor in actors), default=LONG_WAIT)
    return Watch(frozenset(actor.thread.tid for actor in actors), LONG_WAIT - youngest - elapsed)


def _works_when_it_has_gil(actor: Actor) -> bool:
    """A waiter for the GIL polls too. That a timer is kept from it is not worth a longer look."""
    stack = actor.stack
    return actor.kind == "gil" and bool(stack.native or stack.mid_task or stack.has("event-loop"))
