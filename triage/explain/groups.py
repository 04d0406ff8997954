"""Groups of threads with like stacks."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from triage.analysis.activity import Motion
from triage.analysis.actors import Actor
from triage.analysis.graph import Graph
from triage.analysis.outcomes.outcome import Outcome
from triage.explain import crashes, phrases
from triage.model.diagnosis import Group, State
from triage.model.kinds import TRAITS

_ORDER: list[State] = ["crashed", "stuck", "blocked", "active", "idle"]
_MOST_APART = 12


def groups_of(graph: Graph, reported: Sequence[Outcome]) -> tuple[Group, ...]:
    """Each thread that a finding or a lead blames gets a group of its own."""
    states = _states(reported)
    apart = {actor for each in reported[:_MOST_APART] for actor in each.actors[:_MOST_APART]}
    members: dict[object, list[Actor]] = defaultdict(list)
    for process in graph.processes:
        for actor in process.actors:
            state = actor.stack, actor.kind, actor.idle, actor.motion, states.get(actor)
            members[actor if actor in apart else state].append(actor)
    groups = [_group(graph, actors, states.get(actors[0])) for actors in members.values()]
    deaths = {each.actors[0].ref: each for each in reported if each.crash}
    groups = [_as_dead(group, deaths.get(group.threads[0])) for group in groups]
    return tuple(sorted(groups, key=lambda group: (_ORDER.index(group.state), -len(group.threads))))


def _states(reported: Sequence[Outcome]) -> dict[Actor, State]:
    holders = (each.actors[0] for each in reported if each.shape == "contention")
    states: dict[Actor, State] = {actor: "active" for actor in holders if actor.idle}
    on_storage = (actor for each in reported for actor in each.actors if actor.kind == "disk")
    states.update(dict.fromkeys(on_storage, "blocked"))
    for outcome in reversed([each for each in reported if each.is_fault]):
        state: State = "stuck" if outcome.is_sure else "blocked"
        states.update(dict.fromkeys(outcome.queued, "blocked"))
        states.update(dict.fromkeys(outcome.actors, "crashed" if outcome.crash else state))
    return states


def _group(graph: Graph, actors: list[Actor], state: State | None) -> Group:
    first = actors[0]
    own = set(first.stack.own)
    has_identity = TRAITS[first.kind].owned or first.awaited
    one_wait = not has_identity or len(set(map(graph.waits.get, actors))) == 1
    return Group(
        threads=tuple(actor.ref for actor in actors),
        state=state or _state(first),
        doing=phrases.doing(graph, first) if one_wait else f"waits for {phrases.noun(first)}",
        place=first.stack.place,
        where=phrases.located(first),
        runtime_frames=tuple(index for index in range(len(first.frames)) if index not in own),
    )


def _as_dead(group: Group, death: Outcome | None) -> Group:
    """A dead thread waits for nothing, whatever call its stack ends in."""
    if death is None or death.crash is None or group.state == "stuck":
        return group
    actor, verb = death.actors[0], "died" if death.is_sure else "may have died"
    site = crashes.site(actor, death.crash)
    place = group.place if site is None else site
    where = phrases.located(actor, place)
    return replace(group, doing=f"{verb} of {death.crash.cause}", place=place, where=where)


def _state(actor: Actor) -> State:
    if actor.idle and actor.kind not in ("join", "task") and not actor.stack.collective:
        return "idle"
    at_work = actor.kind in ("running", "disk", "sleep", "unknown") or actor.motion is Motion.MOVED
    return "active" if at_work else "blocked"
