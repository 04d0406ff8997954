"""A function-local static's initialiser reaches the same static.

C++ guards the first initialisation of such a static with a lock. If the initialiser calls back
into the function, the thread waits for itself. libstdc++ hangs once the process has had a second
thread and throws before that; libc++abi aborts. Under `dlopen` it depends on load order, because
that decides who calls the function first.

Give the initialiser the half-built object, or move its work to a second step.
"""

from triage.analysis.outcomes.crashes import Crash
from triage.explain.case import Case, path_back_in
from triage.explain.fix import Fix
from triage.explain.places import Place
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C++": """
        Registry::Registry() { add_defaults(*this); }   // not add_defaults(registry())
        Registry& registry() { static Registry one; return one; }
    """,
}


def explain(case: Case) -> Claim | None:
    if case.outcome.crash:
        return _abort(case, case.outcome.crash)
    hold, stack = case.self_held, case.first.stack
    if hold is None or case.kinds != {"guard"}:
        return None
    summary = (
        f"{case.site()} {case.may('is')} re-entered{path_back_in(hold)} while it initialises "
        f"{case.wanted()}"
    )
    start = hold.frame or 0
    if stack.find("static-init", start=start) is not None:
        loading = " under dlopen" if stack.find("loading", start=start) is not None else ""
        summary += (
            f"; the first call came from a static initialiser{loading}, so it depends on load order"
        )
    return Claim(summary + ".", _fix(case.site()))


def _abort(case: Case, crash: Crash) -> Claim | None:
    if crash.reentered_static is None:
        return None
    name, said = case.place(case.first, crash.reentered_static), case.messages("recursive-init")
    return Claim(
        f"{name} was re-entered while it initialised its static, and the C++ runtime aborted.",
        _fix(name),
        evidence=[f"Read: the log says “{line}”" for line in said[:1]],
    )


def _fix(site: Place) -> Fix:
    return Fix(
        "do not call {site} from its own initialiser: pass the object down, or do "
        "that work in a second step after it is built.",
        site=site,
    )


RULE = Rule("static-init-recursion", __doc__, EXAMPLES, explain, ("cycle", "crash"))
