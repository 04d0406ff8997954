"""A function-local static's initialiser reaches the same static.

C++ guards the first initialisation of such a static with a lock. If the initialiser calls back
into the function, the thread waits for itself. libstdc++ hangs once the process has had a second
thread and throws before that; libc++abi aborts. Under `dlopen` it depends on load order, because
that decides who calls the function first.

Give the initialiser the half-built object, or move its work to a second step.
"""

from collections.abc import Iterator

from triage.analysis.crashes import crash_of
from triage.analysis.crowd import identity
from triage.analysis.graph import Actor, Knot, WaitGraph
from triage.rules.phrases import lock_name, path_back_in
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    Registry::Registry() { add_defaults(*this); }   // not add_defaults(registry())
    Registry& registry() { static Registry one; return one; }
"""


def explain(knot: Knot) -> Claim | None:
    hold, actor = knot.self_held, knot.actors[0]
    if hold is None or knot.kinds != {"guard"}:
        return None
    summary = (
        f"{actor.site} is re-entered{path_back_in(hold)} while it initialises {lock_name(actor)}"
    )
    start = hold.frame or 0
    if actor.shape.find("static-init", start=start) is not None:
        loading = " under dlopen" if actor.shape.find("loading", start=start) is not None else ""
        summary += (
            f"; the first call came from a static initialiser{loading}, so it depends on load order"
        )
    return Claim(summary + ".", _fix(actor.site))


def search(graph: WaitGraph) -> Iterator[Claim]:
    said = graph.messages("recursive-init")
    for actor in graph.one_of_each():
        crash = crash_of(actor) if actor.frames else None
        if crash and (guard := _guard_frame(actor, crash.frame)) is not None:
            yield _abort(actor, guard, said)


def _guard_frame(actor: Actor, crash: int) -> int | None:
    shape = actor.shape
    named = (
        i for i, meaning in enumerate(shape.meanings) if meaning.waits == "guard" and i > crash
    )
    site, *callers = [index for index in shape.own if index > crash] or [0]
    # libstdc++ throws from a cold part of the guard, which has no symbol of its own.
    thrower = actor.frames[site - 1] if callers else None
    unnamed = thrower and thrower.function is None and "c++" in (thrower.module or "")
    repeats = [identity(actor.frames[i]) for i in callers[1:]].count(
        identity(actor.frames[site]) or ""
    )
    return next(named, site - 1 if unnamed and repeats == 1 else None)


def _abort(actor: Actor, guard: int, said: list[str]) -> Claim:
    site = actor.name_at(next((index for index in actor.shape.own if index > guard), None))
    return Claim(
        f"{site} was re-entered while it initialised its static, and the C++ runtime aborted.",
        _fix(site),
        actors=[actor],
        severity="crash",
        evidence=[f"Read: the log says “{line}”" for line in said[:1]],
    )


def _fix(site: str) -> str:
    return (
        f"do not call {site} from its own initialiser: pass the object down, or do that work in a "
        "second step after it is built."
    )


RULE = Rule("static-init-recursion", Tier.INITIALISER, __doc__, EXAMPLE, explain, search)
