"""A thread uses Python, or waits for one that did, during or after interpreter shutdown.

`Py_Finalize` frees every thread state. A thread that asks for the GIL afterwards reads freed
memory, or is stopped where it stands: up to CPython 3.13.7 it is made to exit, which aborts if it
unwinds through a destructor, and later versions leave it asleep for ever. Either way its locks
stay locked, and a join on a sleeping one never returns.

Stop and join native threads before the interpreter shuts down, and leak Python objects that
outlive it.
"""

from collections.abc import Iterator

from triage.analysis.crashes import crash_of
from triage.analysis.graph import Actor, Knot, WaitGraph
from triage.analysis.groups import doing
from triage.rules.phrases import cycle, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    py::module_::import("atexit").attr("register")(py::cpp_function([] {
        py::gil_scoped_release release;
        stop_and_join_workers();            // while the interpreter still works
    }));
"""
LEAK = """
    ~Holder() {
        if (!Py_IsInitialized()) { object.release(); return; }   // leak it: Python is gone
        py::gil_scoped_acquire gil;
        object = py::object();
    }
"""
SCOPE = """
    { py::gil_scoped_acquire gil; run(); }   // ends first
    PyThreadState_Delete(state);             // then, by one owner only
"""
_JOIN_EARLY = (
    "stop and join that thread from an atexit callback, before the interpreter shuts down."
)


def explain(knot: Knot) -> Claim | None:
    first = knot.actors[0]
    if first.kind == "parked":
        waiting = next(iter(knot.queued), None)
        if waiting is None:
            return None  # a daemon thread that nobody waits for does no harm
        return Claim(
            f"{who(knot)} asked for the GIL in {first.site} after shutdown began and will never "
            f"wake, while {who(knot, waiting)} {doing(waiting)} in {waiting.site}.",
            _JOIN_EARLY,
            actors=[first, waiting],
        )
    closing = next((actor for actor in knot.actors if _is_shutting_down(knot.graph, actor)), None)
    if closing and knot.resources[0].fate == "exited":
        return Claim(
            f"during shutdown, {who(knot)} {doing(first)} in {first.site}, and its owner was made "
            "to exit when it asked for the GIL.",
            _JOIN_EARLY,
        )
    if (
        closing
        and (hold := knot.self_held)
        and hold.frame is None
        and hold.basis != "read"
        and "mutex" in knot.kinds
    ):
        return Claim(
            f"during shutdown, {who(knot)} {doing(first)} in {first.site}, whose owner may have "
            "been made to exit when it asked for the GIL.",
            _JOIN_EARLY,
        )
    if closing and knot.kinds == {"gil"}:
        return Claim(
            f"{who(knot)} asks for the GIL in {first.site} after the interpreter has shut down, "
            "and nobody will ever release it.",
            f"in {first.site}, check Py_IsInitialized() first, and leak the object if Python "
            "is gone.",
            LEAK,
        )
    if closing and "gil" in knot.kinds:
        return Claim(f"during interpreter shutdown, {cycle(knot)}.", _JOIN_EARLY)
    return None


def search(graph: WaitGraph) -> Iterator[Claim]:
    closing = {
        a.ref.process
        for a in graph.one_of_each()
        if a.has("exiting") or _is_shutting_down(graph, a)
    }
    for actor in graph.one_of_each():
        if claim := _crash(graph, actor, actor.ref.process in closing) or _hang(graph, actor):
            yield claim


def _is_shutting_down(graph: WaitGraph, actor: Actor) -> bool:
    if actor.has("finalizing"):
        return not actor.has("before-finalizing")
    # By the time exit handlers run, Python's own frames are gone from the stack.
    return actor.has("exiting") and actor.ref.process in graph.with_python


def _crash(graph: WaitGraph, actor: Actor, closing: bool) -> Claim | None:
    crash, label = crash_of(actor), graph.label(actor)
    shape = actor.shape
    takes_gil = next((i for i, m in enumerate(shape.meanings) if m.waits == "gil"), None)
    if crash and actor.has("forced-exit") and shape.interpreted:
        site = _caller(actor, shape.find("forced-exit"))
        summary = (
            f"{label} asked for the GIL during shutdown and was made to exit through {site}, "
            "which aborts."
        )
        fix, example = _JOIN_EARLY, EXAMPLE
    elif (
        closing
        and takes_gil is not None
        and (crash or (takes_gil == 0 and shape.wait.kind == "running"))
    ):
        site = _caller(actor, takes_gil)
        summary = (
            f"{label} takes the GIL in {site} with a thread state that interpreter shutdown "
            "has freed."
        )
        fix = f"in {site}, check Py_IsInitialized() first, and leak the object if Python is gone."
        example = LEAK
    elif crash and (state := shape.find("thread-state", start=crash.frame)) is not None:
        if any(index < state for index in shape.own if index >= crash.frame):
            return None  # the program's own code crashed
        site = _caller(actor, state)
        summary = f"{label} dies in {site} on a Python thread state that was already deleted."
        fix = f"end the GIL's scope in {site} before anything else deletes its thread state."
        example = LEAK if closing else SCOPE
    elif crash and actor.has("exiting") and "interpreter" in shape.meanings[crash.frame].roles:
        site = _caller(actor, crash.frame)
        summary = f"{label} calls into Python from {site} after the interpreter has shut down."
        fix, example = f"in {site}, leak the object if Py_IsInitialized() is false.", LEAK
    else:
        return None
    seen = (
        f"Read: {label} died of {crash.cause}."
        if crash
        else f"Inferred: {label} is in {actor.name_at(0)} with no wait beneath it."
    )
    stage = ["Inferred: the process is exiting, so the interpreter is gone or going."] * closing
    return Claim(summary, fix, example, [actor], severity="crash", evidence=[seen, *stage])


def _hang(graph: WaitGraph, actor: Actor) -> Claim | None:
    process = graph.process_of(actor)
    if actor.active or not process.complete or actor.ref.process in graph.with_wakers:
        return None
    if actor.kind == "gil-handoff" and not any(
        a.kind == "gil" for a in graph.actors[actor.ref.process]
    ):
        return Claim(
            f"{graph.label(actor)} waits to hand the GIL to a thread that exited during shutdown.",
            "join daemon threads before exit, or upgrade CPython.",
            actors=[actor],
        )
    unexplained = actor.wants and not actor.wants.fate and actor not in graph.stuck
    if unexplained and _is_shutting_down(graph, actor) and actor.shape.native:
        return Claim(
            f"during shutdown, {graph.label(actor)} {doing(actor)} in {actor.site}, and no thread "
            "is left to end that wait.",
            f"in {actor.site}, check Py_IsInitialized() first."
            if actor.kind == "gil"
            else _JOIN_EARLY,
            actors=[actor],
            confidence="possible" if process.origin == "dump" and actor.kind != "gil" else "likely",
        )
    return None


def _caller(actor: Actor, index: int | None) -> str:
    return actor.name_at(next((own for own in actor.shape.own if own > (index or 0)), index))


RULE = Rule("finalization", Tier.FORK_AND_EXIT, __doc__, EXAMPLE, explain, search)
