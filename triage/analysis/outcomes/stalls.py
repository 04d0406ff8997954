"""What is left when there is no knot: each wait must be explained, or it becomes a lead."""

from collections import defaultdict, deque
from dataclasses import replace

from triage.analysis.actors import Actor, Motion
from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.clues.duties import is_exiting
from triage.analysis.graph import Graph
from triage.analysis.outcomes import grading
from triage.analysis.outcomes.outcome import Outcome, Shape
from triage.analysis.process_index import MOST_RIVALS, ProcessIndex
from triage.analysis.waits import Resource
from triage.model.kinds import SOCKETS, TRAITS

_ORDER: list[Shape] = [
    "cycle",
    "orphan",
    "leak",
    "contention",
    "overlooked",
    "stall",
    "silence",
    "computation",
    "unexplained",
]
_ONE_OFF = ("join", "child", "receive", "pipe-read", "socket-read")
_LOCK_LIKE = ("semaphore", "python-lock")
_MOST_KEPT = 32


def stall_outcomes(graph: Graph, told: set[Actor], ranks_work: bool) -> list[Outcome]:
    """The most telling first. `told` actors are part of a finding already."""
    alike: dict[object, deque[Outcome]] = defaultdict(deque)
    for scene in graph.scenes:
        untold = ((r, [actor for actor in r.waiters if actor not in told]) for r in scene.resources)
        found = [_of_resource(resource, waiters, graph) for resource, waiters in untold if waiters]
        found += (_of_actor(a, graph, ranks_work) for a in scene.distinct if a not in told)
        for outcome in filter(None, found):
            first = outcome.actors[0]
            site = first.place if first.stack.own else first.stack
            key = outcome.shape, outcome.severity, first.kind, site
            if outcome.harmless:
                alike[key].append(outcome)
            else:
                alike[key].appendleft(outcome)
    # In a long chain, counting the queue behind every link would take quadratic time.
    kept = sorted(alike.values(), key=lambda same: (same[0].harmless, -len(same)))[:_MOST_KEPT]
    return sorted((_merged(same, graph) for same in kept), key=_importance)


def _merged(same: deque[Outcome], graph: Graph) -> Outcome:
    """Waits at one place are one outcome, with all who queue behind them."""
    resources = [resource for outcome in same for resource in outcome.resources]
    held = graph.held.get(same[0].actors[0], [])
    queued = graph.queued_behind([*resources, *held], set(same[0].actors))
    return replace(same[0], queued=tuple(queued), count=len(same))


def _importance(outcome: Outcome) -> tuple[object, ...]:
    first = outcome.actors[0]
    # The GIL's queue is only a symptom of what its holder does.
    symptom = outcome.shape == "contention" and outcome.resources[0].kind == "gil"
    waiting = sum(not actor.idle and actor.kind != "unknown" for actor in outcome.queued)
    rank = _ORDER.index("computation" if symptom else outcome.shape)
    says_little = not first.frames, not first.stack.mid_task, not first.main
    return outcome.harmless, rank, symptom, -waiting, says_little


def _of_resource(resource: Resource, waiters: list[Actor], graph: Graph) -> Outcome | None:
    traits, waiter, scene = TRAITS[resource.kind], waiters[0], graph.scene_of(resource.first)
    stall = Outcome("stall", "stall", (waiter,), (resource,))
    if resource.kind in ("task", "loop"):  # those are judged by themselves
        return None
    if resource.kind == "parked" or (resource.kind == "gil-handoff" and graph.best[resource]):
        return None
    if resource.kind == "join":
        if waiter.can_go_on:
            return None
        return _of_join(resource, waiter, graph) if graph.best[resource] else stall
    if _polls_in_vain(resource, waiter, graph):
        return Outcome("orphan", "deadlock", (waiter,), (resource,))
    if waiter.idle:
        if resource.awaited and graph.credible[resource] and waiter.thread.followed:
            return None
        return stall if _starves(waiter, scene) and not resource.shared else None
    if traits.owned:
        return _of_lock(resource, waiters, graph)
    if resource.kind in ("worker", "child"):  # those are judged by themselves, if they are here
        return None if graph.releasers(resource) else stall
    if traits.across:
        peers, reads = graph.releasers(resource), resource.kind == "pipe-read"
        others = (peer for peer in peers if not _is_bystander(peer, resource, graph))
        free = (peer for peer in others if not _waits_for(peer, waiter, graph))
        answers = any(not peer.idle or (reads and peer.sleeps) for peer in free)
        works = any(peer.kind in ("running", "disk") for peer in peers)
        harmless = works if resource.kind in SOCKETS else answers or not peers
        return replace(stall, shape="silence", harmless=harmless)
    if waiter.kind == "unknown" and not (waiter.thread.activity or waiter.thread.top_missing):
        return Outcome("unexplained", None, (waiter,))
    if (waiter.timed and traits.serves) or _is_answered(resource, graph):
        return None
    worker = next((actor for actor in graph.releasers(resource) if actor.busy), None)
    return replace(stall, shape="computation", actors=(worker,)) if worker else stall


def _polls_in_vain(resource: Resource, poller: Actor, graph: Graph) -> bool:
    """The program waits in a loop, with a timeout, for what nobody is left to bring."""
    awaited = poller.awaited
    if not (awaited and awaited.is_polled and awaited.in_loop and poller.is_followed):
        return False
    scene = graph.scene_of(poller)
    is_needed = poller is scene.leader or graph.holds_up_program([resource])
    was_meant_to_come = bool(awaited.signallers or scene.process.deaths) and not poller.parked
    return is_needed and was_meant_to_come and not graph.credible[resource]


def _is_bystander(peer: Actor, wait: Resource, graph: Graph) -> bool:
    """A process that has filled its own pipe is not draining it just because some thread runs."""
    writer = wait.first
    is_jammed = wait.kind == "pipe-write" and writer.motion is Motion.STILL
    return is_jammed and not wait.awaited and graph.scene_of(peer) is graph.scene_of(writer)


def _waits_for(actor: Actor, other: Actor, graph: Graph) -> bool:
    return not actor.can_go_on and other in graph.releasers(graph.waits[actor])


def _is_answered(resource: Resource, graph: Graph) -> bool:
    """A releaser needs a tie, unless the wait may be plain idleness and the other is at work."""
    alone = len(resource.waiters) == 1
    may_be_idle = alone and TRAITS[resource.kind].serves and not resource.first.stack.mid_task
    is_pile_up = len(resource.waiters) > MOST_RIVALS and resource.kind != "barrier"
    if resource.awaited:
        credible = graph.credible[resource]
        has_input = any(c.actor and c.actor.can_go_on and not c.actor.sleeps for c in credible)
        if may_be_idle and has_input:
            return True
        is_pile_up = False
    return not (resource.kind == "unknown" or is_pile_up) and any(
        clue.strength >= Strength.RELATED or (may_be_idle and clue.actor.busy)
        for clue in graph.best[resource]
        if clue.actor
        and not (graph.is_stuck(clue.actor) or _has_passed_it_by(clue.actor, resource))
    )


def _has_passed_it_by(timer: Actor, resource: Resource) -> bool:
    """Its code reaches the object, but it has gone round since the last waiter came."""
    is_owed = resource.awaited is not None and not TRAITS[resource.kind].serves
    return is_owed and timer.sleeps and all(map(timer.stays_in_loop, resource.waiters))


def _of_join(resource: Resource, joiner: Actor, graph: Graph) -> Outcome | None:
    """The thread that is joined is judged by itself, unless it will never end by itself."""
    targets = graph.releasers(resource)
    if not targets or not all(target.idle for target in targets):
        return None
    stopping = joiner.stack.mid_task or joiner.stack.has("named-stop")
    never_stops = stopping and all(target.stays_in_loop(joiner) for target in targets)
    wait_for_work = all(not t.can_go_on and TRAITS[t.kind].signalled for t in targets)
    is_cut_off = wait_for_work and not _gets_work(graph.waits[targets[0]], graph)
    if is_exiting(joiner) and (outcome := _never_told_to_stop(resource, joiner, graph)):
        return outcome
    if never_stops or (is_cut_off and joiner.main and graph.scene_of(joiner).is_closed):
        return Outcome("stall", "stall", (targets[0],), (resource,), (graph.best[resource][0],))
    return None


def _gets_work(wait: Resource, graph: Graph) -> bool:
    feeders = (clue.actor for clue in graph.credible[wait] if wait.awaited and clue.is_tie)
    return wait.shared or any(actor and actor.can_go_on for actor in feeders)


def _never_told_to_stop(join: Resource, leaver: Actor, graph: Graph) -> Outcome | None:
    """A worker that polls its stop flag, which nothing but an exit handler is left to set."""
    worker = graph.releasers(join)[0]
    wait = graph.waits.get(worker) if worker.timed and worker.awaited else None
    if wait is None or any(clue.actor and clue.actor.can_go_on for clue in graph.credible[wait]):
        return None
    duty = Clue(wait, leaver, Strength.BUSY, "it is shutting down", duty="exit")
    return Outcome("cycle", "deadlock", (leaver, worker), (join, wait), (graph.best[join][0], duty))


def _starves(idler: Actor, scene: ProcessIndex) -> bool:
    """Its wait only looks like rest: the main thread's, or one of several at what may be locks."""
    if idler.main:
        parks = (scene.process.handlers or idler.stack.python) and not idler.stack.has("fetch")
        return scene.is_closed and TRAITS[idler.kind].signalled and not (idler.timed or parks)
    blocked = (a for a in scene.rivals if a.kind in _LOCK_LIKE and a.stack.own and not a.can_go_on)
    alone = [actor for actor in blocked if not scene.lookalikes_of(actor)]
    return scene.is_closed and idler in alone and len(alone) > 1


def _of_lock(resource: Resource, waiters: list[Actor], graph: Graph) -> Outcome | None:
    still = [actor for actor in waiters if actor.motion is not Motion.MOVED]
    rivals = ((c, c.actor) for c in graph.best[resource] if c.actor and c.actor not in still)
    clues = tuple(c for c, actor in rivals if c.strength >= Strength.NEARBY or not actor.idle)
    confidence = grading.of_holder(clues)
    takes_turns = len(still) < len(waiters) and confidence == "possible"
    if not still or takes_turns or (all(actor.timed for actor in still) and not clues):
        return Outcome("contention", None, (waiters[0],), (resource,), harmless=True)
    if not clues or (holder := clues[0].actor) is None:
        return Outcome("stall", "stall", (still[0],), (resource,))
    known = confidence != "possible"
    if known and holder.idle and TRAITS[resource.kind].lock:
        if _has_leaked(holder, clues[0], still[0]):
            leak = grading.of_leak(clues[0], holder, graph)
            return Outcome("leak", "deadlock", (holder, still[0]), (resource,), clues, (), leak)
        if holder.stack.start == still[0].stack.start and not holder.sleeps:
            return None  # a pool whose idle workers take turns to wait for work
    # A holder that is blocked in turn is judged by its own wait.
    works = holder.kind in ("running", "disk") or holder.motion is Motion.MOVED
    naps = holder.kind == "sleep" and not holder.stays_in_loop(still[0])
    can_go_on = naps if holder.sleeps else not holder.idle and (works or holder in graph.waits)
    # Source text can miss an unlock, and the true holder may then be stuck.
    is_from_text = clues[0].use is not None and not clues[0].read
    harmless = known and can_go_on and not is_from_text and not still[0].stack.call.passing
    return Outcome("contention", "stall", (holder,), (resource,), clues, (), confidence, harmless)


def _has_leaked(idler: Actor, hold: Clue, waiter: Actor) -> bool:
    """The lock names it as the owner, but it is back in its loop with no frame that holds it."""
    in_loop = idler.stack.in_serving_loop or idler.stack.in_idle_pool
    has_left = in_loop and idler.kind not in _ONE_OFF and idler.stays_in_loop(waiter)
    is_in_scope = hold.use is not None and hold.use.state != "pointer"
    same_job = idler.stack.start == waiter.stack.start
    shows_hold = is_in_scope or (same_job and hold.frame is not None)
    return hold.read and has_left and not shows_hold


def _is_overlooked(task: Actor, scene: ProcessIndex) -> bool:
    """It is ready to run, but whoever made it so did not wake its loop."""
    is_ready = task.kind == "sleep" and not task.timed
    loop = scene.by_tid.get(task.thread.task.loop) if task.thread.task and is_ready else None
    return bool(
        loop and loop.kind == "io" and loop.motion is Motion.STILL and (loop.since or 0) > 1
    )


def _of_actor(actor: Actor, graph: Graph, ranks_work: bool) -> Outcome | None:
    """Of one that needs no other actor."""
    thread, stack, scene = actor.thread, actor.stack, graph.scene_of(actor)
    if stack.has("hides-tasks"):
        return Outcome("unexplained", None, (actor,))
    if actor.kind == "running":
        if stack.signal_frame is not None and not thread.reading:
            return Outcome("unexplained", None, (actor,))  # the signal may be a fatal one
        same_twice = thread.samples > 1 and actor.motion is Motion.GLIMPSED
        stays = (same_twice or (actor.busy and thread.frozen_frames)) and stack.unwrapped
        return Outcome("computation", "stall", (actor,), harmless=True) if stays else None
    # A timeout in a loop ends nothing, and with no input the program has nothing else to do.
    polls = actor.sleeps and actor.kind != "sleep" and not actor.idle
    if polls and actor.awaited and (wait := graph.waits.get(actor)):
        if not (graph.best[wait] or _is_answered(wait, graph)):
            return Outcome("stall", "stall", (actor,))
    elif polls and scene.is_closed and not scene.main.can_go_on:
        return Outcome("stall", "stall", (actor,))
    if _is_overlooked(actor, scene):
        return Outcome("overlooked", "stall", (actor,))
    if actor.idle or actor.motion is Motion.MOVED:
        return None
    if actor.kind == "collective" and not ranks_work:
        return Outcome("stall", "stall", (actor,))
    reading = thread.reading
    outside = reading.external if reading and reading.endpoint else actor.kind == "receive"
    # A server has a thread at the same read for each of its quiet clients.
    serves_clients = outside and scene.lookalikes_of(actor)
    silent = actor.kind in ("receive", "send", "device") and not serves_clients
    return Outcome("silence", "stall", (actor,), harmless=outside) if silent else None
