"""Clues -> who can release one resource. This is where guesses are kept from deciding."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from triage.analysis.clues.clue import Clue, Strength
from triage.analysis.waits import Resource
from triage.model.kinds import TRAITS


class Candidates(NamedTuple):
    """Each list has one clue for each candidate."""

    everyone: list[Clue]  # that no fact rules out; if one of them can run, no finding is sure
    best: list[Clue]  # the best supported of them, whom a report names


def candidates_of(resource: Resource, clues: Sequence[Clue]) -> Candidates:
    everyone = _one_on_each(clues)
    facts = [clue for clue in everyone if clue.is_fact]
    if not facts:
        # Then all stay candidates, even those that a guess speaks against.
        best = _blocked_reader(resource, everyone) or _best_supported(resource, everyone)
        return Candidates(everyone, best)
    firmest = max(clue.basis for clue in facts)
    known = [clue for clue in facts if clue.basis is firmest]
    named = {clue.actor for clue in known}
    others = _one_on_each([c for c in clues if c.besides_holder and c.actor not in named])
    best = _blocked_reader(resource, everyone) or _best_supported(resource, known)
    return Candidates(list(dict.fromkeys([*known, *others, *best])), best)


def _one_on_each(clues: Sequence[Clue]) -> list[Clue]:
    """Keeps the firmest clue on each candidate, with the frame that a weaker one may add."""
    # That an exiting thread's code cannot reach what its worker waits on is the very fault.
    exiting = {clue.actor for clue in clues if clue.relation == "exit"}

    def firmest_first(clue: Clue) -> tuple[int, bool, int, bool]:
        outweighs = clue.against and clue.actor not in exiting
        return -clue.basis, not outweighs, -clue.strength, clue.by_name

    found: dict[object, Clue] = {}
    for clue in sorted(clues, key=firmest_first):
        candidate = clue.actor or (clue.absence, clue.reason)
        first = found.setdefault(candidate, clue)
        if first.frame is None and clue.frame is not None and clue.strength >= Strength.NEARBY:
            found[candidate] = replace(first, frame=clue.frame, use=clue.use)
    return list(found.values())


def _best_supported(resource: Resource, clues: Sequence[Clue]) -> list[Clue]:
    supported = [clue for clue in clues if clue.strength > Strength.UNLIKELY]
    if supported and all(clue.is_fact and clue.is_out_of_sight for clue in supported):
        return supported
    in_sight = [clue for clue in supported if not clue.is_out_of_sight]
    top = max((clue.strength for clue in in_sight), default=Strength.PAUSED)
    best = [clue for clue in in_sight if clue.strength == top]
    if top == Strength.HOLDS:
        return best
    waits_for_work = resource.first.idle and resource.kind != "join"
    if waits_for_work and not any(clue.relation for clue in best):
        return [clue for clue in supported if clue.absence != "woken"]  # anyone may bring some
    if TRAITS[resource.kind].signalled and top < Strength.BUSY:
        return []  # a timer or an idle loop does not explain a wait in the middle of a task
    return best


def _blocked_reader(resource: Resource, clues: Sequence[Clue]) -> list[Clue]:
    """A writer waits for every reader, so one that cannot go on is enough to stop it."""
    readers = (c for c in clues if c.use and c.use.shared and c.strength >= Strength.PAST_THE_CALL)
    blocked = [clue for clue in readers if clue.actor and not clue.actor.can_go_on]
    return ([clue for clue in blocked if clue.actor in resource.waiters] or blocked)[:1]
