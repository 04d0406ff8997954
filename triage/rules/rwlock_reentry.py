"""A thread upgrades or retakes a reader-writer lock that it holds.

A writer waits for all readers, itself included. A second read lock is no safer: where writers are
preferred, it queues behind a writer that waits for the first.

Release the read lock before taking the write lock, then check the condition again.
"""

from dataclasses import replace

from triage.explain.case import Case
from triage.explain.fix import Fix
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C++": """
        { std::shared_lock read(lock); if (found()) return; }
        std::unique_lock write(lock);
        if (!found()) insert();   // another writer may have come first
    """,
    "C": """
        pthread_rwlock_unlock(&lock);
        pthread_rwlock_wrlock(&lock);
        if (!found()) insert();   // another writer may have come first
    """,
    "Rust": """
        let name = settings.read().unwrap().name.clone();   // the guard ends with this line
        let port = port();                                  // which locks again
    """,
}


_SIDES = {"read-lock", "write-lock"}


def _may_be_one_rwlock(case: Case) -> bool:
    """Whether a reader and a writer wait at locks whose addresses are not known to differ."""
    addresses = [resource.address for resource in case.outcome.resources]
    return case.kinds == _SIDES and len(case.actors) == 2 and None in addresses


def explain(case: Case) -> Claim | None:
    if not case.kinds <= _SIDES or not (case.self_held or _may_be_one_rwlock(case)):
        return None
    actor = case.waiter_of("read-lock") or case.first
    site = case.site(actor)
    outer = (
        case.taker(case.self_held) if case.self_held else replace(site, words=f"a caller of {site}")
    )
    return Claim(
        f"{case.who(actor)} asks in {case.site(actor)} to {actor.kind} {case.wanted(actor)}, "
        f"which it {case.may('holds')} from {outer}.",
        Fix("release it in {outer} before {actor} takes it.", outer=outer, actor=case.site(actor)),
        editing=actor,
    )


RULE = Rule("rwlock-reentry", __doc__, EXAMPLES, explain)
