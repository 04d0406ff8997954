"""An outcome as a rule sees it: what to ask of it, and words for its parts."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from triage.analysis import Analysis
from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Relation
from triage.analysis.outcomes.outcome import Outcome
from triage.catalogue import Role
from triage.explain import parts, phrases
from triage.explain.places import Place, place_at
from triage.hints.python_line import gives_timeout, statement
from triage.model.kinds import JOINS, LOCKS, Kind
from triage.names import actors_counted, listed

_MOST_NAMED = 50
_BASE_FORMS = {
    "is": "be",
    "are": "be",
    "has": "have",
    "was": "have been",
    "held": "have held",
    "died": "have died",
}


class Callback(NamedTuple):
    place: Place
    library: str  # that calls it


class Case:
    def __init__(self, outcome: Outcome, analysis: Analysis) -> None:
        self.outcome, self.graph = outcome, analysis.graph
        self.actors, self.clues, self.sure = outcome.actors, outcome.clues, outcome.is_sure
        self.kinds = {resource.kind for resource in outcome.resources}

    @property
    def first(self) -> Actor:
        return self.actors[0]

    @cached_property
    def objects(self) -> list[Actor]:
        """The actors that wait on a Python object other than a task."""
        return [actor for actor in self.actors if actor.awaited and actor.kind != "task"]

    @cached_property
    def at_free_lock(self) -> Actor | None:
        """An actor that waits for a lock or a permit that nobody has."""
        return next((a for a in self.objects if a.awaited and a.awaited.is_free), None)

    @cached_property
    def signalled(self) -> Actor | None:
        """The actor that waits on a Python object, if all the others only join."""
        others = [actor for actor in self.actors if actor.kind not in JOINS]
        is_one = len({(a.awaited.key, a.awaited.ended_by) if a.awaited else a for a in others}) == 1
        return others[0] if is_one and others[0].awaited and others[0].kind not in LOCKS else None

    @cached_property
    def joining_feeder(self) -> Actor | None:
        """One that waits for the signalled actor to end, in a function that has signalled it."""
        awaited = self.signalled.awaited if self.signalled else None
        signallers = set(awaited.signallers or ()) if awaited else set()
        for actor in self.outcome.queued[:_MOST_NAMED]:
            names = {actor.name_at(index).rpartition(".")[2] for index in actor.stack.unwrapped}
            if actor.kind in JOINS and names & signallers:
                return actor
        return None

    @cached_property
    def deaths(self) -> list[str]:
        """What is known to have ended, in the processes of its actors."""
        waits = (a.awaited for a in (*self.actors, *self.outcome.queued[:_MOST_NAMED]) if a.awaited)
        processes = dict.fromkeys(map(self.graph.process_of, self.actors))
        ended = (death for process in processes for death in process.facts.deaths)
        return list(dict.fromkeys([*(wait.loss for wait in waits if wait.loss), *ended]))

    @cached_property
    def self_held(self) -> Clue | None:
        """If a lone actor waits for itself, the clue that says so."""
        alone = len(self.actors) == 1 and self.outcome.shape == "cycle"
        return self.clues[0] if alone else None

    @cached_property
    def absence(self) -> str | None:
        """Why the owner will never release it."""
        return next((clue.absence for clue in self.clues if clue.absence), None)

    def waiter_of(self, *kinds: Kind) -> Actor | None:
        return next((actor for actor in self.actors if actor.kind in kinds), None)

    def hold_on(self, waiter: Actor) -> Clue:
        """The clue on who keeps this actor of a cycle waiting."""
        return self.graph.best[self.graph.waits[waiter]][0]

    def holder_for(self, waiter: Actor) -> Actor:
        return self.hold_on(waiter).actor or waiter

    def with_relation(self, relation: Relation) -> list[Clue]:
        return [clue for clue in self.clues if clue.relation == relation]

    def messages(self, role: Role) -> list[str]:
        return self.graph.catalogue.messages_with(role, self.graph.snapshot.messages)

    def may(self, verb: str) -> str:
        """`holds`, or `may hold` where that is a guess."""
        return verb if self.sure else f"may {_BASE_FORMS.get(verb, verb.removesuffix('s'))}"

    def who(self, actor: Actor | None = None) -> str:
        return phrases.who(self.graph, actor or self.first)

    def doing(self, actor: Actor | None = None) -> str:
        return phrases.doing(self.graph, actor or self.first)

    def wanted(self, actor: Actor | None = None) -> str:
        return phrases.name_of(self.graph, self.graph.waits[actor or self.first])

    def place(self, actor: Actor, index: int | None) -> Place:
        return place_at(self.graph, actor, index)

    def site(self, actor: Actor | None = None) -> Place:
        """The function in which it waits."""
        actor = actor or self.first
        return self.place(actor, parts.site(self.graph, actor))

    def located(self, actor: Actor | None = None) -> str:
        """`transfer (bank.cpp:10)`"""
        actor = actor or self.first
        return phrases.located(actor, parts.site(self.graph, actor))

    def at(self, actor: Actor | None = None) -> str:
        """`thread 2 waits for a in f`"""
        return f"{self.who(actor)} {self.doing(actor)} in {self.site(actor)}"

    def crowd(self, verb: str, actor: Actor | None = None) -> str:
        """`thread 2 waits`, or `6 threads wait` where others wait just as it does."""
        actor = actor or self.first
        everyone = dict.fromkeys((*self.actors, *self.outcome.queued, actor))
        same_wait = [each for each in everyone if each.kind == actor.kind]
        distinct, site = {each.stack: each for each in same_wait}, phrases.located(actor)
        there = {stack for stack, each in distinct.items() if phrases.located(each) == site}
        alike = [each.thread for each in same_wait if each.stack in there]
        return f"{actors_counted(alike)} {verb}" if alike[1:] else f"{self.who(actor)} {verb}s"

    def threads(self) -> str:
        return listed([self.who(actor) for actor in self.actors])

    def sites(self) -> list[Place]:
        return list(dict.fromkeys(map(self.site, self.actors[:_MOST_NAMED])))

    def wait(self, actor: Actor) -> str:
        """`3 threads wait for an item from the empty Queue in f`"""
        what = self.doing(actor).removeprefix("waits ")
        return f"{self.crowd('wait', actor)} {what} in {self.site(actor)}"

    def cycle(self) -> str:
        """`thread 2 waits for a in f, and thread 3 joins thread 2 in g`"""
        parts = [self.at(actor) for actor in self.actors[:3]]
        if len(self.actors) > 3:
            parts.append(
                f"{actors_counted((a.thread for a in self.actors[3:]), 'more ')} with them"
            )
        return ", ".join(parts[:-1]) + (", and " if len(parts) > 1 else "") + parts[-1]

    def taker(self, hold: Clue) -> Place:
        """The function that took the resource, as far as the frames show it."""
        actor, frame = hold.actor or self.first, hold.frame
        if frame is not None and (frame in actor.stack.own or actor.frames[frame].python):
            return self.place(actor, frame)
        waits_for_it = self.graph.waits.get(actor) is hold.resource
        callers = [index for index in actor.stack.work[1:] if actor.frames[index].function]
        if waits_for_it and callers:
            caller = self.place(actor, callers[0])
            return replace(caller, words=f"{caller} or a caller of it") if callers[1:] else caller
        # A library call that has returned with the lock held was the user's.
        return self.users_call(actor) if frame is None else self.site(actor)

    def takers(self) -> list[Place]:
        return list(dict.fromkeys(map(self.taker, self.clues[:_MOST_NAMED])))

    def callee(self, hold: Clue) -> Place | None:
        """The function that the taker went on to call, with the lock held."""
        if hold.actor is None or hold.frame is None:
            return None
        index = parts.callee(hold.actor, hold.frame)
        called = None if index is None else self.place(hold.actor, index)
        return called if called and called.function else None

    def callback_under(self, hold: Clue) -> Callback | None:
        """The user's function that a library has called with its own lock held."""
        actor, taker = hold.actor, hold.frame
        if actor and taker is None and actor in hold.resource.waiters:
            taker = parts.earlier_entry(self.graph, actor)
        if actor is None or taker is None or not (library := self.place(actor, taker).library):
            return None
        inside = [index for index in parts.users_frames(self.graph, actor) if index < taker]
        return Callback(self.place(actor, inside[-1]), str(library)) if inside else None

    def binding(self, actor: Actor) -> Place:
        """The native function that Python called, which is where the GIL is to be released."""
        index = parts.border(actor)
        return self.site(actor) if index is None else self.place(actor, index)

    def users_call(self, actor: Actor | None = None) -> Place:
        """The user's own function nearest to the wait, or else the one that waits."""
        index = parts.users_call(self.graph, actor or self.first)
        return self.site(actor) if index is None else self.place(actor or self.first, index)

    def has_timeout(self, actor: Actor) -> bool:
        """Whether its wait has one, or a line that a report shows of it gives one."""
        shown = (actor.stack.place, parts.users_call(self.graph, actor))
        lines = (actor.frames[index].source or "" for index in shown if index is not None)
        is_long = actor.awaited is not None and actor.awaited.timeout is not None
        return actor.timed or is_long or any(map(gives_timeout, lines))

    def lock_as_written(self, actor: Actor | None) -> str:
        """How the source spells a lock of this case; empty if that is not known."""
        clues = sorted(self.clues[:_MOST_NAMED], key=lambda clue: clue.actor is not actor)
        for clue in (each for each in clues if each.resource.kind in LOCKS):
            use = clue.use
            written = use and (use.expression or statement(use.source).lock)
            if (
                written := written
                or clue.resource.first.stack.statement.lock
                or clue.resource.symbol
            ):
                return written
        return ""


def path_back_in(hold: Clue) -> str:
    """` through a → b`: the program's calls between taking a lock and asking for it again."""
    actor = hold.actor
    if actor is None or hold.frame is None:
        return ""
    names = [actor.name_at(i) for i in reversed(actor.stack.work[1:]) if i < hold.frame]
    names = list(dict.fromkeys(name.rpartition("::")[2] if "~" in name else name for name in names))
    shown = names if len(names) <= 3 else [names[0], "…", names[-1]]
    return " through " + " → ".join(shown) if shown else ""
