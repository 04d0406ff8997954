"""Why an actor is fine. `no-deadlock` takes a reason for every actor; one with none is a lead."""

from enum import Enum, auto

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Strength
from triage.analysis.graph import Graph
from triage.analysis.late_ranks import will_be_joined
from triage.analysis.processes import IndexedProcess
from triage.analysis.requests import awaited_jobs
from triage.analysis.service_standing import LONGEST_POLL
from triage.analysis.waits import Resource
from triage.model.kinds import MID_TASK, PIPES, SOCKETS, TRAITS


class Reason(Enum):
    AT_WORK = auto()  # it runs, or has moved between two readings
    SLEEPS = auto()  # until a time that will come
    AWAITS_INPUT = auto()  # from outside the captured processes
    AWAITS_WORK = auto()  # at the top of its loop, from a source that can still bring some
    AWAITS_SHUTDOWN = auto()  # it is meant to wait until the program is told to end
    AWAITS_ACTOR = auto()  # one that is at work, or that has to show a reason of its own


def reason_of(actor: Actor, graph: Graph) -> Reason | None:
    if is_unreadable(actor):
        return None
    if has_just_begun(actor):
        return Reason.AT_WORK
    if actor.kind == "running" and actor.thread.is_overdue:
        return None
    if _holds_up_requests(actor, graph.process_of(actor)):
        return None
    if actor.kind == "running" or has_progressed(actor):
        return Reason.AT_WORK
    if actor.kind == "collective":
        return Reason.AWAITS_ACTOR if will_be_joined(graph.waits[actor], graph) else None
    if actor.awaits_shutdown:
        return Reason.AWAITS_SHUTDOWN
    if resource := graph.waits.get(actor):
        is_in_service = actor.thread.request or (actor.awaited and actor.awaited.capacity)
        if is_in_service and actor.mid_task and not TRAITS[actor.kind].lock:
            return Reason.AWAITS_ACTOR if _is_passed_on(resource, actor, graph) else None
        return _reason_to_wait_for(resource, actor, graph)
    return _reason_to_wait_alone(actor, graph)


def is_unreadable(actor: Actor) -> bool:
    """Whether the capture hides what the actor is really doing."""
    stack, is_dumped = actor.stack, actor.thread.reading is None
    if actor.kind == "unknown" or stack.hides_wait:
        return True
    if stack.has("hides-tasks") and not any(use.role == "runs" for use in actor.thread.uses):
        return True
    if actor.kind == "futex" and stack.has("any-handle") and is_dumped:
        return not stack.in_idle_pool
    if actor.kind == "futex":  # every kind of wait is built on one, and only callers say which
        return not (has_progressed(actor) or any(frame.function for frame in stack.frames))
    if actor.kind == "running":  # beneath a handler, it may be dying of a fatal signal
        return is_dumped and stack.signal_frame is not None
    # Without Python's frames, a wait for a lock or a pipe looks just like one for work.
    hides_python = is_dumped and stack.has("evaluator") and not stack.python
    return hides_python and actor.kind in ("python-wait", "receive")


def has_progressed(actor: Actor) -> bool:
    """Waking is no progress for an actor that sleeps or polls, since its timeout wakes it."""
    wakes_by_itself = actor.kind == "sleep" or (actor.timed and not TRAITS[actor.kind].ends_alone)
    return actor.motion is Motion.MOVED and not wakes_by_itself


def has_just_begun(actor: Actor) -> bool:
    """Whether its request has come since an earlier capture, so that requests are being served."""
    request = actor.thread.request
    return request is not None and request.is_new and not (actor.is_held_up or actor.idle)


def _holds_up_requests(actor: Actor, process: IndexedProcess) -> bool:
    """Computing or sleeping in one place is no reason while a client, or a whole loop, waits."""
    thread = actor.thread
    if actor.kind not in ("running", "sleep") or (thread.samples > 1 and not thread.unmoved_for):
        return False
    on_its_loop = process.tasks_of(actor) if thread.in_task else []
    if actor.kind == "sleep":
        return actor.serves_request or bool(on_its_loop)
    waiting = [each for each in (actor, *on_its_loop) if not has_just_begun(each)]
    return actor.computes and any(each.serves_request for each in waiting)


def _is_passed_on(resource: Resource, waiter: Actor, graph: Graph) -> bool:
    """Whether the wait is for actors that are at work, or that have to show a reason."""
    process, awaited = graph.process_of(waiter), waiter.awaited
    if resource.kind in ("loop", "gil", "gil-handoff", "join", "child", "worker", *PIPES):
        return _reason_to_wait_for(resource, waiter, graph) is not None
    known = [
        c.actor for c in graph.best[resource] if c.actor and c.actor is not waiter and c.is_fact
    ]
    if resource.kind == "permit":  # a holder that rests, or is unknown, may never give one back
        return bool(known) and all(_must_answer(each) or is_at_work(each) for each in known)
    if any(not actor.idle or actor.thread.request for actor in known):
        return True
    if awaited and resource.kind == "task":  # as `wait_for` around a long poll's wait
        return awaited.timed and (awaited.timeout or 0) <= LONGEST_POLL
    # A framework hands a response from the task that makes it to the one that sends it.
    others = process.by_request[waiter.thread.request_key] if awaited and awaited.in_package else ()
    return any(each.kind not in (waiter.kind, "task") for each in others)


def _must_answer(holder: Actor) -> bool:
    """Whether it gets a lead of its own unless it moves."""
    return holder.mid_task and (holder.serves_request or not holder.sleeps)


def is_at_work(actor: Actor) -> bool:
    return (
        actor.kind in ("running", "disk")
        or has_just_begun(actor)
        or (has_progressed(actor) and not actor.idle)
    )


def is_overlooked(actor: Actor, graph: Graph) -> bool:
    """Whether it is a task that is ready to run, though nobody has woken its loop."""
    task = actor.thread.task
    if task is None or actor.kind != "sleep" or actor.timed:
        return False
    loop = graph.process_of(actor).by_tid.get(task.loop)
    return bool(loop and loop.kind == "io" and loop.motion is Motion.STILL and loop.is_held_up)


def _reason_to_wait_alone(actor: Actor, graph: Graph) -> Reason | None:
    """The reason for an actor that waits on time, a device or the outside world."""
    process = graph.process_of(actor)
    if actor.kind == "sleep":
        # A signal handler, a destructor or an exit that sleeps is polling for something.
        polls = actor.stack.in_stage or actor.thread.is_overdue
        return None if polls or is_overlooked(actor, graph) else Reason.SLEEPS
    if actor.kind == "disk" and actor.stack.has("kernel"):  # nobody asks about a task that moves
        return None
    if actor.kind == "disk":
        return None if any(each.is_held_up for each in process.alike(actor)) else Reason.AT_WORK
    if actor.kind == "io" and actor.stack.signal_frame is not None:
        return None
    if actor.idle:
        return Reason.AWAITS_INPUT
    if actor.kind in ("io", "receive") and not actor.mid_task:
        # One dump does not say whose connection it is, but a server has a thread for each client.
        is_input = actor.thread.reading is not None or process.is_one_of_several(actor)
        return Reason.AWAITS_INPUT if is_input else None
    return None


def _reason_to_wait_for(resource: Resource, actor: Actor, graph: Graph) -> Reason | None:
    if resource.kind in ("task", "loop", "child", "worker"):
        is_known = graph.releasers(resource) or resource.kind == "task" or actor.idle
        return Reason.AWAITS_ACTOR if is_known else None
    if resource.kind == "join":
        return Reason.AWAITS_ACTOR if _target_may_end(resource, actor, graph) else None
    if resource.kind == "parked":  # a daemon thread that the interpreter has stopped for good
        return Reason.AWAITS_SHUTDOWN
    if any(clue.absence in ("parent", "exited", "never") for clue in graph.best[resource]):
        return None  # whoever would end the wait is gone
    polls_a_flag = resource.kind == "spin" and not actor.mid_task
    if actor.idle or polls_a_flag:
        return Reason.AWAITS_WORK if _work_can_come(resource, actor, graph) else None
    if TRAITS[resource.kind].owned:
        return _reason_to_wait_for_lock(resource, actor, graph)
    if TRAITS[resource.kind].across:
        return _reason_to_wait_for_peer(resource, actor, graph)
    return Reason.AWAITS_ACTOR if _will_be_answered(resource, actor, graph) else None


def _target_may_end(join: Resource, joiner: Actor, graph: Graph) -> bool:
    """A server's main thread joins idle workers for ever. One that is stopping them must not."""
    targets = graph.releasers(join)
    if not targets:
        return joiner.timed
    is_stopping = (
        joiner.stack.mid_task or joiner.stack.has("named-stop") or joiner.thread.is_overdue
    )
    return not (is_stopping and all(_stays_idle(target, joiner) for target in targets))


def _stays_idle(target: Actor, joiner: Actor) -> bool:
    return target.idle and (not target.sleeps or target.has_woken_since(joiner))


def _work_can_come(resource: Resource, idler: Actor, graph: Graph) -> bool:
    process = graph.process_of(idler)
    if resource.shared or idler.is_parked:
        return True
    if not graph.holds_up_program(resource):  # what goes on without it may bring some
        return process.is_active or not _may_be_at_a_lock(idler, process)
    if idler.thread.reach_known:
        return any(_may_bring_work(c.actor, idler) for c in graph.supported(resource))
    is_timer = idler.sleeps and not idler.stack.has("fetch")
    if is_timer or process.is_active or (idler.main and process.facts.handlers):
        return True
    # Of the timers, only one that is still in its first sleep may yet do something new.
    sleepers = (actor for actor in process.relevant if actor.kind == "sleep" and actor.since)
    return any(not sleeper.has_woken_since(idler) for sleeper in sleepers)


def _may_be_at_a_lock(idler: Actor, process: IndexedProcess) -> bool:
    """A pool's workers wait alike. Several that each wait alone may use semaphores as locks."""
    at_semaphores = (a for a in process.weighed if a.kind == "semaphore" and not a.can_go_on)
    alone = [a for a in at_semaphores if a.stack.own and not process.is_one_of_several(a)]
    return idler in alone and len(alone) > 1


def _may_bring_work(source: Actor | None, idler: Actor) -> bool:
    """None stands for a source that is not seen, such as a signal handler."""
    if source is None:
        return True
    is_timer = idler.sleeps and idler.kind != "item"
    return is_timer or not (source is idler or source.kind == "join")


def _reason_to_wait_for_lock(lock: Resource, waiter: Actor, graph: Graph) -> Reason | None:
    holders = [clue for clue in graph.best[lock] if clue.actor is not waiter]
    known = holders[0] if len(holders) == 1 and holders[0].is_link else None
    if lock.kind == "gil-handoff":  # another thread is about to take the GIL
        return Reason.AWAITS_ACTOR if holders else None
    if known and known.actor and _takes_turns_to_idle(known.actor, waiter):
        return Reason.AWAITS_WORK
    if any(each.is_held_up for each in graph.process_of(waiter).alike(waiter)):
        return None
    if any(map(has_progressed, lock.waiters)):  # the lock changes hands
        return Reason.AWAITS_ACTOR
    if known and known.is_fact and known.actor and not waiter.stack.call.passing:
        is_blocked = not known.actor.can_go_on  # then it has to show a reason of its own
        return Reason.AWAITS_ACTOR if is_at_work(known.actor) or is_blocked else None
    return None


def _takes_turns_to_idle(holder: Actor, waiter: Actor) -> bool:
    """The idle workers of a pool may queue at a lock, whose holder waits for the next job."""
    same_job = holder.stack.start == waiter.stack.start
    has_begun = waiter.stack.mid_task or waiter.thread.request or waiter.thread.query
    return same_job and holder.idle and not holder.sleeps and not has_begun


def _reason_to_wait_for_peer(resource: Resource, waiter: Actor, graph: Graph) -> Reason | None:
    peers = [peer for peer in graph.releasers(resource) if peer is not waiter]
    if resource.kind == "pipe-write":  # a thread of its own process would have drained it by now
        peers = [peer for peer in peers if peer.ref.process != waiter.ref.process]
    if any(is_at_work(peer) or _will_come_back(peer, resource) for peer in peers):
        return Reason.AWAITS_ACTOR
    if waiter.mid_task:
        return None
    if resource.kind in SOCKETS or not peers:
        return Reason.AWAITS_INPUT
    return Reason.AWAITS_ACTOR if any(peer.idle for peer in peers) else None


def _will_come_back(peer: Actor, resource: Resource) -> bool:
    """Whether it sleeps, and then uses the pipe. Readers that sleep mostly poll for an exit."""
    if resource.kind == "pipe-write":
        return peer.sleeps and peer.stack.has("task")
    return peer.sleeps and resource.kind == "pipe-read"


def _will_be_answered(resource: Resource, waiter: Actor, graph: Graph) -> bool:
    """Whether a wait with no owner will end. Only a fact clears a waiter that is mid-task."""
    process, best = graph.process_of(waiter), graph.best[resource]
    if awaited_jobs(waiter):  # the job may come after those that are running now
        workers = (a for each in graph.processes for a in each.distinct if a.thread.request)
        return any(worker.thread.request and worker.thread.request.is_job for worker in workers)
    if best and all(clue.is_fact for clue in best):
        others = (clue for clue in best if clue.actor is not waiter)
        return any(clue.actor or not waiter.is_held_up for clue in others)
    if waiter.timed and (waiter.motion is Motion.MOVED or waiter.kind not in MID_TASK):
        # It may be a timer, or may be getting its answers. It waits in vain if nobody can answer.
        if waiter.thread.reach_known:
            return any(clue.actor is not waiter for clue in graph.supported(resource))
        return process.is_active or (process.main.can_go_on and not waiter.mid_task)
    if waiter.mid_task:
        return False
    for clue in graph.supported(resource):
        if clue.actor and not graph.is_stuck(clue.actor):
            has_input = resource.awaited and clue.actor.can_go_on and not clue.actor.sleeps
            if clue.strength >= Strength.RELATED or clue.actor.computes or has_input:
                return True
    return False
