"""How sure an outcome is, and the verdict that outcomes earn. Neither is decided anywhere else."""

from collections.abc import Sequence

from triage.analysis.actors import Actor, Motion
from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.graph import Graph
from triage.analysis.job import Cohort, Job
from triage.analysis.lock_uses import leak_of, wanted
from triage.analysis.object_waits import holds_any
from triage.analysis.outcomes.outcome import Outcome
from triage.analysis.waits import Resource
from triage.model.diagnosis import Confidence, Verdict
from triage.model.kinds import LOCKS, SOCKETS, TRAITS
from triage.model.snapshot import LONG_WAIT, Snapshot

OF_CRASH: dict[str, Confidence] = {"signal": "proven", "frames": "likely", "hint": "possible"}


def verdict_of(outcomes: Sequence[Outcome], snapshot: Snapshot) -> Verdict:
    sure = {outcome.severity for outcome in outcomes if outcome.is_sure}
    if sure & {"deadlock", "crash"}:
        return "deadlock" if "deadlock" in sure else "crash"
    whole = all(p.origin == "audit" or (p.complete and not p.stopped) for p in snapshot.processes)
    trimmed = any(p.unread or any(t.top_missing for t in p.threads) for p in snapshot.processes)
    earned = snapshot.processes and whole and not trimmed and all(o.harmless for o in outcomes)
    return "no-deadlock" if earned else "inconclusive"


def of_knot(
    resources: Sequence[Resource], actors: Sequence[Actor], graph: Graph, stuck: set[Resource]
) -> Confidence:
    """`stuck` is what no credible candidate will release."""
    clues = [clue for resource in resources for clue in graph.best[resource]]
    motions = {actor.motion for actor in actors}
    may_time_out = any(resource.kind in SOCKETS for resource in resources)
    if not stuck.issuperset(resources) or Motion.RESTLESS in motions or may_time_out:
        return "possible"
    if _may_be_meant(resources, clues, graph):
        return "possible"
    # That a thread spins or polls for a lock is never read, only inferred.
    waits_are_read = all(each.read and not each.first.stack.call.polls for each in resources)
    if clues and all(clue.read for clue in clues) and waits_are_read:
        return "proven"
    # References are followed by the names in code, which can miss one. Time would show that.
    if any(actor.awaited and _is_young(actor, graph) for actor in actors):
        return "possible"
    # It is stuck either way, but an idle thread may as well have leaked the lock.
    by_default = (clue.resource for clue in clues if clue.strength == Strength.SELF)
    rivals = (rival for resource in by_default for rival in graph.credible[resource])
    if any(rival.actor and rival.strength == Strength.PAUSED for rival in rivals):
        return "possible"
    # A worker that deadlocks on itself is joined in just the same way.
    if any(clue.strength == Strength.JOINS and clue.resource.kind in LOCKS for clue in clues):
        return "possible"
    if motions == {Motion.STILL} or _convinces_at_one_look(resources, actors, clues):
        return "likely"
    return "possible"


def is_missed(resources: Sequence[Resource], graph: Graph) -> bool:
    """A thread that waits for ever on a Python object does no harm unless it was needed."""
    waiters = (each.first for each in resources)
    mid_task = any(not w.idle and (w.stack.mid_task or not TRAITS[w.kind].serves) for w in waiters)
    return mid_task or graph.holds_up_program(resources)


def _may_be_meant(resources: Sequence[Resource], clues: Sequence[Clue], graph: Graph) -> bool:
    """Python programs also leave threads and tasks waiting until the process is ended."""
    waits = [each for each in resources if each.awaited and each.kind not in ("task", "join")]
    if not waits or any(clue.duty == "exit" for clue in clues):
        return False
    if not is_missed(resources, graph):
        return True
    waiter, scene = waits[0].first, graph.scene_of(waits[0].first)
    if all(each.first.idle for each in waits):
        # A main thread that joins its workers in turn may yet be a server's.
        others = (a for a in scene.distinct if a.can_go_on and not (a.sleeps or a.is_followed))
        return waiter is not scene.leader and any(others)
    awaited = waits[0].awaited
    if len(waits) > 1 or awaited is None or awaited.kind != "event" or awaited.private:
        return False
    has_failed = any("raised" in death for death in scene.process.deaths)
    is_mid_task = waiter.stack.mid_task or holds_any(waiter.thread)
    return (waiter is scene.leader or waiter.stack.at_top) and not (has_failed or is_mid_task)


def _is_young(actor: Actor, graph: Graph) -> bool:
    if graph.scene_of(actor).process.origin != "live" or actor.thread.samples > 1:
        return False
    return actor.since < LONG_WAIT if actor.since is not None else actor.thread.task is not None


def _convinces_at_one_look(
    resources: Sequence[Resource], actors: Sequence[Actor], clues: Sequence[Clue]
) -> bool:
    """A woken thread still looks blocked, so the stacks must show more than that all wait."""
    if all(clue.strength == Strength.CERTAIN for clue in clues):
        guessed = (actor for actor in actors if actor.stack.call.by_name)
        insist = all((use := wanted(actor)) and not use.tries for actor in guessed)
        return any(clue.is_tie for clue in clues) and insist
    # Main threads join others all the time, so that edge says nothing by itself.
    has_tie = any(clue.is_tie for clue in clues if clue.resource.kind != "join")
    locks = [each for each in resources if each.kind in ("mutex", "read-lock", "write-lock")]
    maybe_one_lock = len(locks) > 1 and any(not (e.address or e.library_lock) for e in locks)
    # Threads that walk a chain of locks in one order all block in one function.
    sites = [actor.frames[index] for actor in actors for index in actor.stack.unwrapped[:1]]
    take_turns = locks and len({site.function or site.address for site in sites}) < len(sites)
    in_passing = any(actor.stack.call.passing for actor in actors)
    distinct_locks = len({each.address for each in locks}) == len(resources) > 1
    return (has_tie or distinct_locks) and not (maybe_one_lock or take_turns or in_passing)


def of_leak(clue: Clue, owner: Actor, graph: Graph) -> Confidence:
    """No later task can count on running on the owner, unless it is its pool's only worker."""
    watched = clue.read and clue.resource.first.motion is Motion.STILL
    workers = sum(actor.stack.start == owner.stack.start for actor in graph.scene_of(owner).actors)
    waiter = clue.resource.first
    # A loop may keep a lock from one event to the next, but then its source shows no accident.
    by_accident = leak_of(waiter) and (waiter.since or 0) >= LONG_WAIT
    has_left = (owner.stack.in_idle_pool and workers > 1) or by_accident
    return "likely" if watched and has_left else "possible"


def of_holder(clues: Sequence[Clue]) -> Confidence:
    """That these name the holder of a lock, or of the GIL."""
    if len(clues) != 1 or clues[0].by_name:
        return "possible"
    if clues[0].read:
        return "proven"
    tie = Strength.PAST_THE_CALL if TRAITS[clues[0].resource.kind].lock else Strength.RELATED
    return "likely" if clues[0].strength >= tie else "possible"


def of_mismatch(job: Job) -> Confidence:
    """Stacks do not show a collective's process group, so ranks may rightly differ."""
    sides = dict(job.by_collective())
    watched = all(actor.thread.reading for leaders in sides.values() for actor in leaders)
    # A lone rank cannot be a group of its own, but sends and receives are meant to differ.
    has_loner = 1 in map(len, sides.values()) and not sides.keys() & {"send", "recv"}
    return "likely" if (watched or has_loner) and not job.missing else "possible"


def of_straggler(job: Job, late: Cohort) -> Confidence:
    is_last = not job.having("working") and not job.missing
    sure = late.status == "stuck" or (late.status == "blocked" and is_last)
    return "likely" if sure else "possible"


def of_gil_hold(actor: Actor, graph: Graph) -> Confidence | None:
    """That it has the GIL, if there is any sign of that."""
    reading = actor.thread.reading
    if actor.thread.gil == "holds":
        return "proven" if reading is None or reading.steady else None
    for resource in graph.held.get(actor, ()):
        if resource.kind == "gil" and of_holder(graph.best[resource]) != "possible":
            return "likely"
    return "possible" if actor.stack.frees_object and not reading else None
