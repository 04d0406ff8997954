"""The database names the session that has a lock. This finds the actor that has that session."""

from triage.analysis.actors import Actor
from triage.analysis.clues.clue import Clue, Clues, Strength, unseen
from triage.analysis.grading import Basis
from triage.analysis.processes import IndexedProcess
from triage.analysis.waits import Resource
from triage.model.service import Blocker
from triage.model.snapshot import LockUse, ObjectUse

Claims = list[tuple[Actor, ObjectUse]]


def clues(resource: Resource, process: IndexedProcess) -> Clues:
    query = resource.first.thread.query
    if resource.kind != "database-lock" or query is None:
        return

    def least_likely_to_end(blocker: Blocker) -> tuple[bool, bool, bool]:
        holder = _borrower(_claims(blocker, process))
        return blocker.may_end, holder is not resource.first, holder is None or holder.can_go_on

    # It waits for all of them, so one that never ends is enough.
    yield from _of_blocker(resource, min(query.blockers, key=least_likely_to_end), process)


def _of_blocker(resource: Resource, blocker: Blocker, process: IndexedProcess) -> Clues:
    session = f"session {blocker.backend}"
    # A pooler, or a program whose objects we do not read, passes the session on to others.
    clients = [p for p in process.on_host(blocker.clients) if p and p.facts.python_version]
    if not clients or len(clients) < len(blocker.clients):
        yield unseen(resource, f"{session} has it, whose client was not read", Basis.SHOWN)
        return
    if blocker.may_end:
        yield unseen(resource, f"{session} has it, and may end or be timed out", Basis.SHOWN)
    claims = _claims(blocker, process)
    borrower = _borrower(claims)
    for actor, use in claims:
        frame, is_fact = use.frame or 0, borrower in (actor, None)
        yield Clue(
            resource,
            actor,
            Strength.HOLDS if actor is borrower else Strength.PAST_THE_CALL,
            f"{session} has it, and {actor.name_at(frame)} has that session's connection",
            frame,
            Basis.SHOWN if is_fact else Basis.GUESSED,
            use=LockUse(frame, "guarded", use.line, use.source),
            besides_holder=not is_fact,
        )
    for client in () if borrower else clients:
        yield from _anyone_in(client, resource, f"{session} has it, which is its process's")


def _anyone_in(client: IndexedProcess, resource: Resource, reason: str) -> Clues:
    if len(client.weighed) < len(client.relevant) or client.unlisted_tasks:
        yield unseen(resource, "there are too many threads to weigh them all", Basis.SHOWN)
    for actor in client.weighed:
        strength = Strength.HOLDS if len(client.actors) == 1 else Strength.UNLIKELY
        yield Clue(resource, actor, strength, reason, basis=Basis.SHOWN)
    if len(client.actors) > 1:
        yield unseen(resource, "no thread is seen to have that session", Basis.SHOWN)


def _claims(blocker: Blocker, process: IndexedProcess) -> Claims:
    clients = filter(None, process.on_host(blocker.clients))
    uses = (pair for each in clients for pair in each.object_uses.get(blocker.connection or "", ()))
    return [(actor, use) for actor, use in uses if use.role in ("borrows", "keeps")]


def _borrower(claims: Claims) -> Actor | None:
    borrowers = {actor for actor, use in claims if use.role == "borrows"}
    return borrowers.pop() if len(borrowers) == 1 else None
