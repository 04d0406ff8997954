"""A thread asks for the GIL while it holds it.

`PyEval_AcquireThread` and `PyEval_RestoreThread` do not check whether the caller has the GIL.
Code written for a foreign thread hangs when Python calls it directly. `PyGILState_Ensure` can do
the same with sub-interpreters.

Use `PyGILState_Ensure`, which nests, or skip the call when the GIL is held.
"""

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C": """
        PyGILState_STATE state = PyGILState_Ensure();   // safe with or without the GIL
        call_hook();
        PyGILState_Release(state);
    """,
}


def explain(case: Case) -> Claim | None:
    if case.self_held is None or case.kinds != {"gil"}:
        return None
    return Claim(
        f"{case.who()} asks for the GIL in {case.site()} while it {case.may('holds')} it already.",
        Fix(
            "in {site}, take the GIL with PyGILState_Ensure, or not at all when Python is "
            "the caller.",
            site=case.site(),
        ),
    )


RULE = Rule("gil-reentry", __doc__, EXAMPLES, explain)
