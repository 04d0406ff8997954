"""A statement waits for a lock in a database, whose holder is the waiter or is stuck behind it.

A request has a transaction open, and changes the same row on a second connection. Or it waits for
a row with a lock of Python's held, which the row's holder needs. The database cannot see such a
cycle, since half of it lies in the application. A lock in Redis, or SQLite's, does the same.

Use one connection for the whole of a request, and wait for nothing else inside a transaction.
"""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import JOINS, LOCKS
from triage.model.snapshot import DATABASE

EXAMPLES: Examples = {
    "Python": """
        with connection:   # one transaction
            ${site:record_payment}(connection, ...)   # passed down, not opened again
    """,
}
ONCE: Examples = {
    "Python": """
        with store.lock(name):
            ${site:spend}_locked(...)   # the body of ${site:spend}(), without its lock
    """,
}
AFTERWARDS: Examples = {
    "Python": """
        with connection:   # commits at its end
            update(connection)
        ${later:notify}(...)   # after the commit, with no row locked
    """,
}
COMMIT: Examples = {
    "Python": """
        with connection:   # commits or rolls back on every path
            update(connection)
    """,
}


def explain(case: Case) -> Claim | None:
    waiter = next(filter(_wants_database, case.actors), None)
    if waiter is None:
        return None
    lock = "SQLite's lock" if waiter.kind == "file-lock" else case.wanted(waiter)
    waits = f"{case.users_call(waiter)} waits for {lock}"
    statement = waiter.thread.query and waiter.thread.query.statement
    evidence = [f"Read: the statement is `{statement}`."] if statement else []
    if case.outcome.shape == "leak":
        summary = f"{waits}; {case.who()} has left a transaction open, and gone back to idling."
        fix = Fix("commit or roll back on every path, also after an error or an early return.")
        return Claim(summary, fix, COMMIT, evidence=evidence)
    hold = case.hold_on(waiter)
    holder = hold.actor or waiter
    if all(actor is waiter or actor.kind in (*JOINS, "future") for actor in case.actors):
        return _behind_itself(case, waiter, hold, waits, evidence)
    taker = case.taker(hold)
    if holder.kind == "loop":
        summary = (
            f"{waits}, and blocks its event loop. The lock {case.may('is')} held by a transaction "
            f"of {case.who(holder)}, from {taker}, which needs that loop to go on."
        )
        fix = Fix(
            "let {site} wait without blocking the loop: use an async driver, or under gevent "
            "psycogreen.",
            site=case.users_call(waiter),
        )
        return Claim(summary, fix, "", waiter, evidence)
    summary = (
        f"{waits}, which {case.who(holder)} {case.may('holds')} from {taker} while it "
        f"{case.doing(holder)} in {case.users_call(holder)}."
    )
    if holder.kind == waiter.kind and waiter.thread.query is None:
        fix = Fix("take the locks of {takers} in one order everywhere.", takers=case.takers())
        return Claim(summary, fix, "", holder, evidence)
    what = "take " + case.wanted(holder) if holder.kind in LOCKS else "wait"
    fix = Fix("in {taker}, commit or release before you go on to {what}.", taker=taker, what=what)
    fix = fix.also_naming(later=case.callee(hold) or case.users_call(holder))
    return Claim(summary, fix, AFTERWARDS if waiter.thread.query else "", holder, evidence)


def _wants_database(actor: Actor) -> bool:
    uses_sqlite = any(use.key.startswith(DATABASE) for use in actor.thread.uses)
    polls_file = actor.kind == "file-lock" and actor.stack.call.polls and not actor.awaited
    return actor.kind == "database-lock" or (polls_file and uses_sqlite)


def _behind_itself(case: Case, waiter: Actor, hold: Clue, waits: str, evidence: list[str]) -> Claim:
    site, taker = case.users_call(waiter), case.taker(hold)
    if waiter.kind == "database-lock" and waiter.thread.query is None:
        fix = Fix(
            "{taker} has the lock already, so call a version of {site} that does not take it.",
            taker=taker,
            site=site,
        )
        return Claim(
            f"{waits}, which its own caller {taker} {case.may('holds')}.", fix, ONCE, waiter
        )
    summary = (
        f"{waits}, which a transaction of its own caller {taker} {case.may('holds')} on another "
        "connection."
    )
    fix = Fix(
        "pass the connection of {taker} to {site}, or commit before that call.",
        taker=taker,
        site=site,
    )
    return Claim(summary, fix, editing=waiter, evidence=evidence)


RULE = Rule("database-lock", __doc__, EXAMPLES, explain, ("cycle", "leak"))
