"""The owner lives, but has left the code that took the lock.

An early return or an exception skipped the unlock, and the thread went back to its loop. The
function that leaked the lock is on no stack any more. A loop that keeps a lock on purpose while it
waits looks the same, so this is `possible` unless no thread can run.

Release the lock on every path, with a guard object where the language has one.
"""

from msgspec.structs import replace

from triage.analysis.lock_uses import leak_of
from triage.explain.case import Case
from triage.explain.examples import UNLOCK_ON_EVERY_PATH
from triage.explain.fix import Fix
from triage.explain.rule import KNOTS, Claim, Examples, Rule
from triage.model.kinds import LOCKS
from triage.names import listed, place

CLOSE_GENERATOR: Examples = {
    "Python": """
        with contextlib.closing(rows()) as cursor:   # or `async with contextlib.aclosing`
            first = next(cursor)
    """,
}


def _unheld(case: Case) -> Claim | None:
    """A Python lock that is locked, though no thread or task is inside code that holds it."""
    awaited = case.first.awaited
    if (
        not awaited
        or case.at_free_lock
        or case.kinds != {"python-lock"}
        or awaited.is_multiprocessing
        or case.deaths
    ):
        return None
    if awaited.signallers == ():  # no code calls `release`
        return Claim(
            f"{case.wait(case.first)}, which is locked although no thread or task is in code that "
            "holds it: a generator that was left suspended inside `with` may have it, or a call of "
            "acquire that nothing releases.",
            Fix(
                "close each generator that takes {lock} when its loop ends early, or have it "
                "yield outside the lock; and pair each acquire with a release.",
                lock=case.wanted(),
            ),
            CLOSE_GENERATOR,
        )
    takers = listed(awaited.signallers or ()) or "each function that takes it"
    return Claim(
        f"{case.wait(case.first)}, which is locked although no thread or task is in code that "
        f"holds it: an early return or an exception {case.may('has')} skipped its release.",
        Fix(
            "in {takers}, take {lock} by `with`, so that every path releases it.",
            takers=takers,
            lock=case.wanted(),
        ),
    )


def explain(case: Case) -> Claim | None:
    if case.outcome.shape == "orphan":
        return _unheld(case)
    leaks = (c for c in case.clues if c.resource.kind in LOCKS and c.actor and c.actor.idle)
    hold = next((c for c in leaks if c.actor and c.actor.kind != "join" and c.frame is None), None)
    hold = case.clues[0] if case.outcome.shape == "leak" else hold
    if hold is None or hold.actor is None:
        return None
    owner, waiter = hold.actor, hold.resource.first
    lock = case.wanted(waiter)
    fix = Fix("unlock {lock} on every path in the pool's tasks.", lock=lock)
    if owner.stack.own:
        fix = Fix(
            "unlock {lock} on every path in the code that {owner} runs, before it waits again.",
            lock=lock,
            owner=case.site(owner),
        )
    evidence = []
    if leak := leak_of(waiter):
        line = place(replace(waiter.frames[leak.frame], line=leak.line))
        fix = Fix(
            "unlock {lock} before the exit at {line}, or hold it with a guard.",
            lock=lock,
            line=line,
        )
        evidence = [f"Inferred: {line} leaves with it locked: `{leak.source}`"]
    return Claim(
        f"{case.crowd('wait', waiter)} in {case.site(waiter)} for {lock}. Its owner, "
        f"{case.who(owner)}, is idle in {case.site(owner)}, and {case.may('has')} left it locked "
        "on an earlier path.",
        fix,
        editing=waiter,
        evidence=evidence,
    )


RULE = Rule("leaked-lock", __doc__, UNLOCK_ON_EVERY_PATH, explain, ("leak", *KNOTS))
