"""A thread uses Python, or waits for one that did, during or after interpreter shutdown.

`Py_Finalize` frees every thread state. A thread that asks for the GIL afterwards reads freed
memory, or is stopped where it stands: up to CPython 3.13.7 it is made to exit, which aborts if it
unwinds through a destructor, and later versions leave it asleep for ever. Either way its locks
stay locked, and a join on a sleeping one never returns.

Stop and join native threads before the interpreter shuts down, and leak Python objects that
outlive it.
"""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Strength
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.places import Place
from triage.explain.rule import KNOTS, Claim, Examples, Rule
from triage.model.kinds import LOCKS

EXAMPLES: Examples = {
    "C++": """
        py::module_::import("atexit").attr("register")(py::cpp_function([] {
            py::gil_scoped_release release;
            stop_and_join_workers();            // while the interpreter still works
        }));
    """,
    "C": """
        static PyObject *stop(PyObject *self, PyObject *unused) {   // given to atexit.register
            Py_BEGIN_ALLOW_THREADS
            stop_and_join_workers();
            Py_END_ALLOW_THREADS
            Py_RETURN_NONE;
        }
    """,
    "Python": """
        atexit.register(stop_and_join_workers)   # while the interpreter still works
    """,
}
LEAK: Examples = {
    "C++": """
        ~Holder() {
            if (!Py_IsInitialized()) { object.release(); return; }   // leak it: Python is gone
            py::gil_scoped_acquire gil;
            object = py::object();
        }
    """,
    "C": """
        if (!Py_IsInitialized()) return;   // leak it: Python is gone
        PyGILState_STATE state = PyGILState_Ensure();
    """,
}
SCOPE: Examples = {
    "C++": """
        { py::gil_scoped_acquire gil; run(); }   // ends first
        PyThreadState_Delete(state);             // then, by one owner only
    """,
}


_JOIN_EARLY = Fix(
    "keep the handles of the threads that call into Python, and stop and join "
    "them from an atexit callback, with the GIL released."
)


def explain(case: Case) -> Claim | None:
    return _crash(case) if case.outcome.shape == "crash" else _hang(case)


def _hang(case: Case) -> Claim | None:
    if case.kinds == {"parked"}:
        return Claim(
            f"{case.who()} asked for the GIL in {case.site()} after shutdown began and "
            f"{'will' if case.sure else 'may'} never wake, while "
            f"{case.at(case.outcome.queued[0])}.",
            _JOIN_EARLY,
        )
    if case.kinds == {"gil-handoff"}:
        return Claim(
            f"{case.who()} waits to hand the GIL to a thread that "
            f"{'exited' if case.sure else 'may have exited'} during shutdown.",
            _JOIN_EARLY,
        )
    if not any(_is_shutting_down(case, actor) for actor in case.actors):
        return None
    if case.kinds == {"gil"}:
        return Claim(
            f"{case.who()} asks for the GIL in {case.site()} after the interpreter has shut down, "
            f"and it {'will' if case.sure else 'may'} never be released.",
            _leak_it(case.site()),
            LEAK,
        )
    holder_is_a_guess = case.self_held and case.self_held.strength <= Strength.SELF
    if case.kinds <= LOCKS and (case.outcome.shape == "orphan" or holder_is_a_guess):
        return Claim(
            f"during shutdown, {case.at()}, and its owner {case.may('was')} made to exit when it "
            "asked for the GIL.",
            _JOIN_EARLY,
        )
    if "gil" in case.kinds:
        return Claim(
            f"during shutdown, threads {case.may('block')} each other: {case.cycle()}.", _JOIN_EARLY
        )
    if case.outcome.shape == "orphan":
        return Claim(
            f"during shutdown, {case.at()}, and the thread that would end that wait "
            f"{case.may('is')} gone.",
            _JOIN_EARLY,
        )
    return None


def _crash(case: Case) -> Claim | None:
    actor, crash = case.first, case.outcome.crash
    if crash is None or not case.sure:
        return None
    stack, who = actor.stack, case.who()
    others = case.graph.process_of(actor).relevant
    closing = any(a.stack.has("exiting") or _is_shutting_down(case, a) for a in others)
    takes_gil = next((i for i, m in enumerate(stack.meanings) if m.waits == "gil"), None)
    state = stack.find("thread-state", start=crash.frame)
    if stack.has("forced-exit") and stack.interpreted:
        site = _caller(case, stack.find("forced-exit"))
        summary = (
            f"{who} asked for the GIL during shutdown and was made to exit through {site}, which "
            "aborts."
        )
        return Claim(summary, _JOIN_EARLY)
    if closing and takes_gil is not None:
        site = _caller(case, takes_gil)
        summary = (
            f"{who} takes the GIL in {site} with a thread state that interpreter shutdown has "
            "freed."
        )
        return Claim(summary, _leak_it(site), LEAK)
    if state is not None and not any(crash.frame <= index < state for index in stack.own):
        site = _caller(case, state)
        summary = f"{who} dies in {site} on a Python thread state that was already deleted."
        if closing:
            return Claim(summary, _leak_it(site), LEAK)
        return Claim(
            summary,
            Fix(
                "end the GIL's scope in {site} before anything else deletes its thread state.",
                site=site,
            ),
            SCOPE,
        )
    if stack.has("exiting") and stack.is_a(crash.frame, "interpreter"):
        site = _caller(case, crash.frame)
        return Claim(
            f"{who} calls into Python from {site} after the interpreter has shut down.",
            _leak_it(site),
            LEAK,
        )
    return None


def _is_shutting_down(case: Case, actor: Actor) -> bool:
    if actor.stack.has("finalizing"):
        return not actor.stack.has("before-finalizing")
    # By the time exit handlers run, Python's own frames are gone from the stack.
    others = case.graph.process_of(actor).relevant
    return actor.stack.has("exiting") and any(other.stack.interpreted for other in others)


def _leak_it(site: Place) -> Fix:
    return Fix(
        "in {site}, check Py_IsInitialized() first, and leak the object if Python is gone.",
        site=site,
    )


def _caller(case: Case, index: int | None) -> Place:
    callers = (own for own in case.first.stack.own if own > (index or 0))
    return case.place(case.first, next(callers, None))


RULE = Rule("finalization", __doc__, EXAMPLES, explain, (*KNOTS, "crash"))
