"""Clues -> for one resource, everyone who could credibly release it. Rivals are kept."""

from collections.abc import Sequence

from msgspec.structs import replace

from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


def candidates_of(resource: Resource, clues: Sequence[Clue]) -> tuple[list[Clue], list[Clue]]:
    """The strongest clue on each credible one, those unseen included; and the best supported."""
    strongest = _strongest_on_each(clues)
    traits, waiter = TRAITS[resource.kind], resource.first
    if certain := [clue for clue in strongest if clue.strength == Strength.CERTAIN]:
        stored = (clue for clue in certain if clue.read and clue.absence != "parent")
        owners = [clue for clue in stored if not _is_only_a_guard(clue, resource)] or certain
        if blocked := _blocked_readers(resource, strongest):
            # A guard can outlive its hold, so beside a reader at work this is only the best guess.
            at_work = [clue for clue in certain if clue.actor and clue.actor.can_go_on]
            is_sure = blocked[0].strength == Strength.CERTAIN and not at_work
            return blocked if is_sure else [*blocked, *certain], blocked
        return owners, owners

    seen = [clue for clue in strongest if clue.absence not in ("unseen", "woken")]
    top = max((clue.strength for clue in seen), default=Strength.IDLE)
    best = [clue for clue in seen if clue.strength == top]
    only_its_owner_can = traits.owned and not (traits.by_handler or waiter.stack.call.by_name)
    ties = [clue for clue in seen if clue.is_tie]
    if only_its_owner_can and ties:
        # A timer or an idle loop with no clue on it holds no lock that another is tied to.
        # But callbacks and recursion are common without the lock: they rule out no long sleep.
        own = all(clue.actor in resource.waiters for clue in ties)
        naps = [c for c in seen if own and c.actor and not c.actor.stays_in_loop(waiter)]
        strongest = [clue for clue in strongest if clue.strength > Strength.IDLE or clue in naps]
    if waiter.idle and not any(clue.duty for clue in best) and resource.kind != "join":
        best = [clue for clue in strongest if clue.absence != "woken"]  # anyone may bring work
    elif traits.signalled and top < Strength.BUSY:
        best = []  # nor do they explain a wait in the middle of a task
    return strongest, best


def _is_only_a_guard(clue: Clue, resource: Resource) -> bool:
    reading = resource.first.thread.reading
    return clue.use is not None and not (reading and reading.owner)


def _blocked_readers(resource: Resource, clues: Sequence[Clue]) -> list[Clue]:
    """A writer waits for every reader, so one that cannot go on is enough to stop it."""
    readers = (c for c in clues if c.use and c.use.shared and c.strength >= Strength.PAST_THE_CALL)
    blocked = [clue for clue in readers if clue.actor and not clue.actor.can_go_on]
    return ([clue for clue in blocked if clue.actor in resource.waiters] or blocked)[:1]


def _strongest_on_each(clues: Sequence[Clue]) -> list[Clue]:
    ruled_out = {clue.actor for clue in clues if clue.against}
    found: dict[object, Clue] = {}
    for clue in sorted(clues, key=lambda clue: (-clue.strength, clue.by_name)):
        if clue.against or (clue.actor in ruled_out and not clue.read and clue.duty != "exit"):
            continue
        first = found.setdefault(clue.actor or clue.absence, clue)
        # Where a known owner took it.
        if first.frame is None and clue.frame is not None and clue.strength >= Strength.NEARBY:
            found[clue.actor] = replace(first, frame=clue.frame, use=clue.use)
    return list(found.values())
