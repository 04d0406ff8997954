"""Edges that cross processes: waits for children, pipes and workers, and locks lost in a fork."""

from triage.analysis.graph import Actor, WaitGraph, Wanted


def connect_processes(graph: WaitGraph) -> None:
    processes = graph.snapshot.processes
    by_pid = {(p.host, p.pid): graph.actors[index] for index, p in enumerate(processes) if p.pid}
    for wanted in graph.resources:
        waiter = wanted.waiters[0]
        reading, host = waiter.thread.reading, graph.process_of(waiter).host
        if reading is None:
            continue
        if wanted.fate == "parent":
            _spare_forking_thread(graph, wanted)
        elif reading.peers and not reading.external:
            if all((host, pid) in by_pid for pid in reading.peers):
                for pid in reading.peers:
                    _held_by_process(graph, wanted, by_pid[host, pid])
            else:
                for actor in wanted.waiters:
                    actor.moving = True


def _held_by_process(graph: WaitGraph, wanted: Wanted, actors: list[Actor]) -> None:
    """Threads that only wait to be woken are left out: one of the others would have to do it."""
    reason = "its process " + ("is the child" if wanted.kind == "child" else "has the other end")
    free = [a for a in actors if a.active and not a.shape.helper and not _awaits_peer(a)]
    blocked = [
        a for a in actors if graph.is_main(a) or _awaits_peer(a) or (a.wants and a.wants.holds)
    ]
    for actor in free[:1] or blocked or actors:
        wanted.held_by(actor, "proven", reason)


def _awaits_peer(actor: Actor) -> bool:
    return bool(actor.thread.reading and actor.thread.reading.peers and not actor.moving)


def _spare_forking_thread(graph: WaitGraph, wanted: Wanted) -> None:
    """A lock that the forking thread held keeps its old id, and the child's main thread has it."""
    actors = graph.actors[wanted.waiters[0].ref.process]
    main = next((actor for actor in actors if graph.is_main(actor)), None)
    if main and main.active:
        wanted.fate = None
        wanted.held_by(
            main, "possible", "the lock was taken before the fork, perhaps by this thread"
        )


def stuck_workers(graph: WaitGraph, parent: Actor) -> list[Actor]:
    """The stuck threads in the child processes of a thread that waits for a worker."""
    process = graph.process_of(parent)
    return [
        actor
        for knot in graph.knots
        for actor in knot.actors[:1]
        if not knot.timed
        and process.pid is not None
        and (knot.process.host, knot.process.parent) == (process.host, process.pid)
    ]
