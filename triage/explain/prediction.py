"""Words for a hang that an audit predicts: the orders that were seen, and how they would meet."""

from collections.abc import Iterator

from msgspec.structs import replace

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.explain import parts, phrases
from triage.explain.case import Case
from triage.model.diagnosis import Step
from triage.names import capitalised, is_anonymous, listed, place, short_function

OPENING = "the run did not hang, but in another schedule "
_MOST_CALLERS = 2
_ASSUMPTIONS = {
    None: "Inferred: no common lock, start, join, barrier or queue keeps the two apart.",
    "second-caller": (
        "Inferred: a second thread can call it meanwhile. Only the first caller of an initialiser "
        "can be seen."
    ),
    "tests-overlap": "Inferred: what two tests did in turn, two threads can do at once.",
}


def as_seen(case: Case, actor: Actor, steps: list[Step]) -> tuple[Step, ...]:
    """Turns the steps of a thread that hangs into those of the order that the run showed."""
    *before, last = steps
    taken_in = min((index for step in before for index in step.frames), default=len(actor.frames))
    frames = tuple(index for index in last.frames if index <= taken_in) or last.frames
    steps = [
        *before,
        replace(last, text="then " * bool(before) + _asking(case, actor), frames=frames),
    ]
    return *_lead_in(case, actor, steps), *steps


def _lead_in(case: Case, actor: Actor, steps: list[Step]) -> list[Step]:
    """The test and the calls that led to an order."""
    predicted, frames = actor.thread.predicted, actor.frames
    outermost = max((index for step in steps for index in step.frames), default=-1)
    users = (i for i in parts.users_frames(case.graph, actor) if i > outermost)
    named = [i for i in users if frames[i].line or not is_anonymous(frames[i])]
    callers = tuple(reversed(named[:_MOST_CALLERS]))
    if predicted and predicted.test:
        return [Step(f"in {predicted.test}", callers)]
    return [Step("comes from", callers)] if callers else []


def _asking(case: Case, actor: Actor) -> str:
    """What the run saw, where the hang would have a wait."""
    doing = case.doing(actor)
    if actor.kind in ("join", "future"):
        return doing
    if actor.kind == "gil":
        return "needs the GIL"
    return doing.replace("waits for", "takes").replace("waits to", "asks to")


def schedule(case: Case) -> tuple[str, ...]:
    # Whoever takes a lock with the GIL has to give that up before another thread can have it.
    holds = sorted(case.clues, key=lambda clue: clue.resource.kind == "gil")
    waiters = (*case.outcome.queued, *case.actors)
    steps = [
        *(_taking(case, hold) for hold in holds),
        *_interruption(case),
        *(f"{case.who(each)} {case.doing(each)} in {case.located(each)}" for each in waiters),
    ]
    return tuple(capitalised(f"{step}.") for step in steps)


def _taking(case: Case, hold: Clue) -> str:
    actor, kind = hold.actor or case.first, hold.resource.kind
    who, name = case.who(actor), phrases.name_of(case.graph, hold.resource)
    if kind == "join":
        return f"{who} is still running"
    if kind == "future":
        return f"{who} is still working on {name}"
    verb = {"guard": "begins to initialise", "once": "begins the callback of"}.get(kind, "takes")
    if (use := hold.use) is None:
        return f"{who} {verb} {name}"
    frame = actor.frames[use.frame]
    line = f" ({place(frame).rpartition(':')[0]}:{use.line})" if use.line and frame.line else ""
    helper = actor.thread.predicted.taken_through if actor.thread.predicted else None
    through = f", through {short_function(helper)}" if helper and helper.function else ""
    where = f"{case.place(actor, use.frame)}{line}{through}"
    return f"{who} {verb} {name}{' to read' * use.shared} in {where}"


def _interruption(case: Case) -> Iterator[str]:
    if case.self_held and case.first.stack.signal_frame is not None:
        yield "a signal comes, and its handler runs on that thread"
    elif case.self_held and case.first.stack.has("collector"):
        yield "an allocation starts the garbage collector, which runs a finaliser on that thread"


def evidence(case: Case) -> Iterator[str]:
    facts = [each.thread.predicted for each in case.outcome.everyone if each.thread.predicted]
    if len(facts) > 1:
        yield "Read: the audit saw each of these orders, at different times."
        yield _ASSUMPTIONS[facts[0].assumption]
    elif case.first.stack.signal_frame is not None:
        yield "Read: the lock was taken in the handler, and elsewhere with its signal not blocked."
    else:
        yield "Read: the lock was taken during a collection, and elsewhere with the collector on."
    if others := [f"{short_function(f)} ({place(f)})" for f in facts[0].also_held_in]:
        yield f"Read: it can be interrupted in the same way in {listed(others)}."
    if any(each.has_guessed_callers for each in facts):
        yield "Inferred: the outer frames, from an earlier call at the same place and depth."
