"""A lock's owner has exited.

A thread returned early, was cancelled or called `pthread_exit` with a mutex locked. Only a live
process or a core shows this; in a dump it looks like any other lone waiter.

Unlock on every path, with a guard object or a cleanup handler.
"""

from triage.explain.case import Case
from triage.explain.examples import UNLOCK_ON_EVERY_PATH
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import LOCKS

ASK_TO_STOP: Examples = {
    "Python": """
        stop.set()     # the child checks this, and leaves its `with lock:` block
        child.join()   # in place of child.terminate()
    """,
}


def explain(case: Case) -> Claim | None:
    if not case.kinds <= LOCKS or case.at_free_lock:
        return None
    fate = "whose owner exited without unlocking it"
    if case.absence != "exited":
        fate = f"and no thread is left that {'could' if case.sure else 'may'} unlock it"
    if (awaited := case.first.awaited) and case.deaths:
        fate = f"whose holder {case.may('has')} ended without releasing it: {case.deaths[0]}"
    if awaited and awaited.is_multiprocessing:
        return Claim(
            f"{case.crowd('wait')} in {case.site()} for {case.wanted()}, {fate}.",
            Fix(
                "ask a process that may hold {lock} to stop, and join it, in place of "
                "terminate() or kill(). Where it can crash, use fcntl.flock, which ends with "
                "it.",
                lock=case.wanted(),
            ),
            ASK_TO_STOP,
        )
    return Claim(
        f"{case.crowd('wait')} in {case.site()} for {case.wanted()}, {fate}.",
        Fix(
            "find each place that locks {lock}, and unlock it on every way out, also an "
            "early return, a thread's exit and cancellation.",
            lock=case.wanted(),
        ),
    )


RULE = Rule("dead-owner", __doc__, UNLOCK_ON_EVERY_PATH, explain, ("orphan",))
