"""Who serves the request or runs the job that an actor waits for, and when nobody is free to."""

from triage.analysis.actors import Actor
from triage.analysis.processes import IndexedProcess
from triage.model.service import JOB

_LONGEST_CHAIN = 8  # of services that call each other


def servers_of(client: Actor, process: IndexedProcess) -> list[Actor]:
    """The actors that run the application for the request that this one has sent."""
    reading = client.thread.reading
    connection = reading.far_end if reading else None
    serving = (a for each in process.everyone.values() for a in each.by_request.get(connection, ()))
    return [actor for actor in serving if actor.stack.unwrapped]


def blocked_loop_of_own_server(client: Actor, process: IndexedProcess) -> Actor | None:
    """The thread that is in the middle of a request, on the only loop that could take this call."""
    reading = client.thread.reading
    if reading is None or not reading.outbound or reading.peers != (process.facts.pid,):
        return None
    threads = (actor for actor in process.distinct if actor.thread.in_task and actor.thread.request)
    return next((actor for actor in threads if actor is not client and not actor.can_go_on), None)


def awaited_jobs(waiter: Actor) -> list[str]:
    """One that polls in a loop of its own is taken to poll for the results that it has in hand."""
    if waiter.kind == "spin":
        return [use.key for use in waiter.thread.uses if use.key.startswith(JOB)]
    return [key for key in (waiter.awaited.parts if waiter.awaited else ()) if key.startswith(JOB)]


def runners_of(jobs: list[str], process: IndexedProcess) -> list[Actor]:
    return [
        a for each in process.everyone.values() for j in jobs for a in each.by_request.get(j, ())
    ]


def is_starved(actor: Actor, process: IndexedProcess) -> bool:
    """Whether it keeps a worker while it waits for work that no worker is free to begin."""
    if actor.thread.request is None or not actor.is_held_up:
        return False
    if jobs := awaited_jobs(actor):
        workers = fellow_workers(actor, process)
        return bool(workers) and all(map(awaited_jobs, workers)) and not runners_of(jobs, process)
    return _calls_own_server(actor, process) and not servers_of(actor, process)


def fellow_workers(actor: Actor, process: IndexedProcess) -> list[Actor]:
    """The workers of its pool, in any process, with itself."""
    pools = [use.key for use in actor.thread.uses if use.role == "serves"]
    if actor.main and process.facts.forked and not (pools or actor.thread.in_task):
        return [each.main for each in process.everyone.values() if _is_one_server(each, process)]
    uses = (
        p
        for key in pools
        for each in process.everyone.values()
        for p in each.object_uses.get(key, ())
    )
    return list(dict.fromkeys(worker for worker, use in uses if use.role == "serves"))


def _calls_own_server(actor: Actor, process: IndexedProcess) -> bool:
    """Its call goes to its own server, or to one of those whose requests have led to it."""
    reading = actor.thread.reading
    if reading is None or not reading.outbound or actor.thread.query:
        return False
    called = filter(None, (process.everyone.get((process.facts.host, p)) for p in reading.peers))
    peers = [peer for peer in called if peer.by_request]
    for _ in range(_LONGEST_CHAIN):
        port = actor.thread.request.port if actor.thread.request else None
        is_same_port = port is None or f":{port} " in (reading.endpoint or "")
        if is_same_port and any(_is_one_server(peer, process) for peer in peers):
            return True
        if (caller := _caller_of(actor, process)) is None:
            return False
        actor, process = caller
    return False


def _is_one_server(first: IndexedProcess, second: IndexedProcess) -> bool:
    """The workers that one process has forked share its port."""
    are_forks = first.facts.forked and second.facts.forked
    return first is second or (are_forks and first.facts.parent == second.facts.parent)


def _caller_of(server: Actor, process: IndexedProcess) -> tuple[Actor, IndexedProcess] | None:
    connection = server.thread.request.connection if server.thread.request else None
    for each in process.everyone.values() if connection else ():
        for actor in each.distinct:
            if actor.thread.reading and actor.thread.reading.far_end == connection:
                return actor, each
    return None
