"""Pieces of sentences that several rules need."""

from triage.analysis.graph import Actor, Hold, Knot, wanted_by
from triage.analysis.groups import doing
from triage.names import listed


def who(knot: Knot, actor: Actor | None = None) -> str:
    return knot.graph.label(actor or knot.actors[0])


def threads(knot: Knot) -> str:
    return listed([knot.graph.label(actor) for actor in knot.actors])


def sites(knot: Knot) -> str:
    return listed(list(dict.fromkeys(actor.site for actor in knot.actors[:50])))


def cycle(knot: Knot) -> str:
    """`thread 2 waits for a in f, and thread 3 joins thread 2 in g`"""
    parts = [f"{who(knot, a)} {doing(a)} in {a.site}" for a in knot.actors[:3]]
    if len(knot.actors) > 3:
        parts.append(f"{len(knot.actors) - 3:,} more threads close the cycle")
    return ", ".join(parts[:-1]) + (", and " if len(parts) > 1 else "") + parts[-1]


def taker(hold: Hold) -> str:
    """The function that took the resource, as far as the frames show it."""
    actor = hold.actor
    if hold.frame is not None:
        return actor.name_at(hold.frame)
    return actor.site if hold.wanted is not actor.wants else f"a caller of {actor.site}"


def path_back_in(hold: Hold) -> str:
    """` through a → b`: the program's calls between taking a lock and asking for it again."""
    actor = hold.actor
    if hold.frame is None:
        return ""
    names = [actor.name_at(index) for index in reversed(actor.shape.own[1:]) if index < hold.frame]
    names = list(dict.fromkeys(name.rpartition("::")[2] if "~" in name else name for name in names))
    shown = names if len(names) <= 3 else [names[0], "…", names[-1]]
    return " through " + " → ".join(shown) if shown else ""


def lock_name(actor: Actor) -> str:
    return wanted_by(actor).name
