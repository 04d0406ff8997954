"""Who serves the request that an actor has sent, or runs the job whose result it waits for."""

from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.requests import (
    awaited_jobs,
    blocked_loop_of_own_server,
    runners_of,
    servers_of,
)
from triage.analysis.waits import Resource


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    waiter = resource.first
    for actor in runners_of(awaited_jobs(waiter), process):
        basis = Basis.READ if waiter.awaited else Basis.GUESSED
        yield Clue(resource, actor, Strength.HOLDS, "it runs that job", basis=basis)
    if resource.kind == "socket-read" and waiter.mid_task:
        servers = servers_of(waiter, process)
        for actor in servers:
            yield Clue(resource, actor, Strength.HOLDS, "it serves that request", basis=Basis.SHOWN)
        if not servers and (loop := blocked_loop_of_own_server(waiter, process)):
            reason = "its event loop is to accept that request"
            yield Clue(resource, loop, Strength.HOLDS, reason, basis=Basis.SHOWN, relation="loop")
        elif waiter.thread.request and not servers:
            yield unseen(resource, "nothing is seen to serve its request", Basis.SHOWN)
