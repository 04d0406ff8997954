"""Words for requests, and for the peers and databases that they wait for."""

from triage.analysis.actors import Actor
from triage.analysis.requests import fellow_workers
from triage.explain import phrases
from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.model.service import Query, Request
from triage.model.snapshot import ObjectUse
from triage.names import counted, listed

_MOST_SEARCHED = 200
_WHO_BLOCKS = {
    "PostgreSQL": "SELECT pid, pg_blocking_pids(pid) FROM pg_stat_activity WHERE wait_event_type "
    "= 'Lock';",
    "MySQL": "SELECT * FROM sys.innodb_lock_waits; SHOW PROCESSLIST;",
}


def requests_in(actors: tuple[Actor, ...]) -> list[Request]:
    """Each request once, though several actors may work on it."""
    found = (a.thread.request for a in actors[:_MOST_SEARCHED] if not a.idle)
    return list({request.key: request for request in found if request}.values())


def opening(case: Case) -> str:
    """`POST /pay has had no answer for 25 s: `, to go before a summary."""
    requests = requests_in(case.actors) or requests_in(case.outcome.queued)
    if not requests or case.outcome.is_harmless:
        return ""
    names = list(dict.fromkeys(map(phrases.request_name, requests)))
    who = listed(names, 2)
    if len(names) < len(requests) or names[2:]:
        who = f"{counted(len(requests), _noun(requests[0]))}, such as {requests[0].name},"
    age = min(request.age or 0 for request in requests)
    if age < 1 or requests[0].is_job:
        return f"{who} {'are' if requests[1:] else 'is'} held up: "
    return f"{who} {'have' if requests[1:] else 'has'} had no answer for {phrases.span(age)}: "


def _noun(request: Request) -> str:
    return "job" if request.is_job else "request"


def others_held_up(case: Case) -> str:
    """` 3 more requests wait at the same line. 2 of 6 workers are idle.`"""
    first, line = case.first, case.located(case.first)
    if (request := first.thread.request) is None:
        return ""
    queued = case.outcome.queued[:_MOST_SEARCHED]
    alike = tuple(a for a in queued if a.kind == first.kind and case.located(a) == line)
    there = {each.key for each in requests_in(alike)} - {request.key}
    behind = {each.key for each in requests_in(queued)} - there - {request.key}
    text = ""
    for keys, where in ((there, "at the same line"), (behind, "behind it")):
        if keys:
            more = counted(len(keys), f"more {_noun(request)}")
            text += f" {more} {'wait' if len(keys) > 1 else 'waits'} {where}."
    workers = fellow_workers(first, case.graph.process_of(first))
    if idle := sum(worker.idle and not worker.thread.request for worker in workers):
        text += f" {idle} of {len(workers)} workers {'are' if idle > 1 else 'is'} idle."
    return text


def peer_of(case: Case, actor: Actor) -> str:
    """`PostgreSQL at 10.0.0.5:5432 (TCP)`, or `127.0.0.1:8001 (TCP), of process 812`"""
    reading, query = actor.thread.reading, actor.thread.query
    endpoint = reading.endpoint if reading else None
    if query:
        at = f" at {endpoint}" if endpoint else ""
        return f"a lock in {query.database}" if query.waits_for_lock else query.database + at
    if reading is None or endpoint is None:
        return "input or output"
    if not reading.outbound and actor.serves_request:
        return f"its own client, at {endpoint}"
    return f"{endpoint} of process {reading.peers[0]}" if reading.peers else endpoint


def about_query(case: Case, query: Query) -> str:
    """The statement, and what is known of who keeps it waiting."""
    text = f" The statement is `{query.statement}`." if query.statement else ""
    for blocker in query.blockers[:2]:
        client = f", of process {blocker.clients[0]}," if blocker.clients else ""
        text += f" Session {blocker.backend}{client} has the lock, and is {_state(blocker.state)}."
    return text


def open_transaction(case: Case, waiter: Actor) -> tuple[Actor, ObjectUse] | None:
    """One on another connection, of the waiter or of an actor that is stuck behind it."""
    query = waiter.thread.query
    behind = case.graph.queued_behind(case.graph.held.get(waiter, ()), {waiter})
    for actor in (waiter, *behind[:_MOST_SEARCHED]):
        for use in filter(_is_open_transaction, actor.thread.uses):
            if query and use.key != query.connection:
                return actor, use
    return None


def _is_open_transaction(use: ObjectUse) -> bool:
    is_session = use.key.startswith("socket:") and use.role in ("borrows", "keeps")
    return is_session and use.action == "release"


def _state(title: str) -> str:
    return title if title.startswith(("idle", "at ")) else f"running {title}"


def for_query(case: Case, query: Query) -> Fix:
    if query.blockers:
        return Fix(
            "have the client of session {backend} commit or roll back, or end that session with "
            "SELECT pg_terminate_backend({backend}); and set a lock_timeout for {site}.",
            backend=str(query.blockers[0].backend),
            site=case.users_call(),
        )
    if query.waits_for_lock is False:
        return Fix(
            "it waits for no lock, so see with EXPLAIN why the statement of {site} is slow, and "
            "set a statement_timeout.",
            site=case.users_call(),
        )
    if (ask := who_blocks(query)) is None:
        return Fix("ask the database which session blocks {site}.", site=case.users_call())
    return Fix(
        "find the session that blocks {site}. In that database, run: {ask}",
        site=case.users_call(),
        ask=ask,
    )


def who_blocks(query: Query) -> str | None:
    """The statement with which the user can ask the database, as triage never does."""
    if query.backend and query.database == "PostgreSQL":
        return f"SELECT pg_blocking_pids({query.backend});"
    return _WHO_BLOCKS.get(query.database)
