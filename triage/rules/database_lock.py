"""A statement waits for a lock in a database, whose holder is the waiter or is stuck behind it.

A request has a transaction open, and changes the same row on a second connection. Or it waits for
a row with a lock of Python's held, which the row's holder needs. The database cannot see such a
cycle, since half of it lies in the application. A lock in Redis, or SQLite's, does the same.

Use one connection for the whole of a request, and wait for nothing else inside a transaction.
"""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue
from triage.explain import requests
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.places import Place
from triage.explain.rule import Claim, Examples, Rule
from triage.model.kinds import JOINS, LOCKS
from triage.model.service import Query
from triage.model.snapshot import DATABASE

EXAMPLES: Examples = {
    "Python": """
        with connection:   # one transaction
            ${site:write_rows}(connection, ...)   # passed down, not opened again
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
    if case.outcome.shape != "cycle":
        return _of_resting_holder(case) or _of_unread_database(case) or _of_unplaced_session(case)
    waiter = next(filter(_wants_database, case.actors), None)
    if waiter is None:
        return None
    lock = "SQLite's lock" if waiter.kind == "file-lock" else case.wanted(waiter)
    waits = f"{case.users_call(waiter)} waits for {lock}"
    evidence = _statement_of(waiter.thread.query)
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


def _of_resting_holder(case: Case) -> Claim | None:
    holder, lock = case.first, next(iter(case.outcome.resources), None)
    if not (lock and lock.kind == "database-lock" and case.clues):
        return None
    if holder.mid_task or not (holder.idle or holder.kind == "io"):
        return None
    summary = (
        f"{case.users_call(lock.first)} waits for {case.wanted(lock.first)}; {case.who()} "
        f"{case.may('holds')} it, and has gone back to waiting for work."
    )
    fix = Fix("commit, roll back or release on every path, also after an error or an early return.")
    return Claim(summary, fix, COMMIT, evidence=_statement_of(lock.first.thread.query))


def _of_unread_database(case: Case) -> Claim | None:
    """Only the client's half shows: a statement waits while another transaction cannot end."""
    waiter, query = case.first, case.first.thread.query
    if query is None or query.waits_for_lock is not None:
        return None
    if (found := requests.open_transaction(case, waiter)) is None:
        return None
    holder, use = found
    site, taker = case.users_call(waiter), case.place(holder, use.frame)
    waits = f"{site} waits for {requests.peer_of(case, waiter)}"
    ask = requests.who_blocks(query)
    evidence = _statement_of(query)
    evidence += [f"Inferred: that transaction has the lock. To confirm it, run: {ask}"] * bool(ask)
    if holder is waiter:
        summary = (
            f"{waits}, perhaps for a lock of the transaction that its own caller {taker} has open "
            "on another connection."
        )
        return Claim(summary, _pass_it_down(taker, site), evidence=evidence)
    summary = (
        f"{waits}, perhaps for a lock of the transaction that {case.who(holder)} has open in "
        f"{taker} while it {case.doing(holder)}."
    )
    fix = Fix("in {taker}, commit before you wait for anything else.", taker=taker)
    return Claim(
        summary, fix.also_naming(later=case.users_call(holder)), AFTERWARDS, holder, evidence
    )


def _of_unplaced_session(case: Case) -> Claim | None:
    """The lock is its own process's, in a session that no frame has, as a thread-local one is."""
    waiter, query = case.first, case.first.thread.query
    pid = case.graph.process_of(waiter).facts.pid
    ours = (each for each in (query.blockers if query else ()) if pid in each.clients)
    if query is None or (blocker := next(ours, None)) is None or case.clues or blocker.may_end:
        return None
    site = case.users_call(waiter)
    summary = (
        f"{site} waits for a lock in {query.database}, which its own process has in another "
        f"session, {blocker.backend}. That may be its own caller's, or one that was left open."
    )
    fix = Fix(
        "commit before {site} is called or pass it that connection, and end each transaction on "
        "every path.",
        site=site,
    )
    return Claim(summary, fix, evidence=_statement_of(query))


def _statement_of(query: Query | None) -> list[str]:
    return [f"Read: the statement is `{query.statement}`."] if query and query.statement else []


def _pass_it_down(taker: Place, site: Place) -> Fix:
    return Fix(
        "pass the connection of {taker} to {site}, or commit before that call.",
        taker=taker,
        site=site,
    )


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
    return Claim(summary, _pass_it_down(taker, site), editing=waiter, evidence=evidence)


RULE = Rule(
    "database-lock",
    __doc__,
    EXAMPLES,
    explain,
    ("cycle", "leak", "silence", "contention", "unanswered"),
)
