"""A thread asks for the GIL while it holds it.

`PyEval_AcquireThread` and `PyEval_RestoreThread` do not check whether the caller has the GIL.
Code written for a foreign thread hangs when Python calls it directly. `PyGILState_Ensure` can do
the same with sub-interpreters.

Use `PyGILState_Ensure`, which nests, or skip the call when the GIL is held.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    PyGILState_STATE state = PyGILState_Ensure();   // safe with or without the GIL
    call_hook();
    PyGILState_Release(state);
"""


def explain(knot: Knot) -> Claim | None:
    if knot.self_held is None or knot.kinds != {"gil"}:
        return None
    site = knot.actors[0].site
    return Claim(
        f"{who(knot)} asks for the GIL in {site} while it already holds it.",
        f"in {site}, take the GIL with PyGILState_Ensure, or not at all when Python is the caller.",
    )


RULE = Rule("gil-reentry", Tier.INTERPRETER, __doc__, EXAMPLE, explain)
