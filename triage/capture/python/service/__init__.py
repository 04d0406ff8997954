"""A service's requests and jobs, and the pools and databases behind them."""

from collections.abc import Sequence

from msgspec.structs import replace

from triage.capture.linux.machine import Call
from triage.capture.python.packages.package import Package
from triage.capture.python.service.claims import ClaimReader
from triage.capture.python.service.requests import pass_requests_on, request_of
from triage.capture.python.service.waits import WaitReader
from triage.capture.python.view import ActorSample, View


def read_service(
    view: View, packages: Sequence[Package], actors: Sequence[tuple[ActorSample, Call | None]]
) -> None:
    """Adds to what has been read of each actor. A thread comes with its system call."""
    network = view.surroundings.network()
    claims, waits = ClaimReader(view, packages), WaitReader(view, packages, network)
    everyone = [seen for seen, _ in actors]
    for seen, call in actors:
        seen.request = request_of(view, seen, packages, network)
        waits.read(seen, call, claims.read(seen) if packages else None)
    pass_requests_on(view, everyone)
    for seen, call in actors:
        if seen.request:
            waits.read_peer(seen, call)
    borrowed = set().union(*(seen.borrowed for seen in everyone))
    for seen in everyone:
        if seen.awaited and seen.awaited.capacity:
            count = sum(pool == seen.awaited.key for pool, _ in borrowed)
            seen.awaited = replace(seen.awaited, borrowed=count)
