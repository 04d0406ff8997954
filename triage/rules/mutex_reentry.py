"""A thread locks a non-recursive mutex that it already holds.

The second lock is rarely in sight of the first. It comes through a destructor, a callback or an
allocator hook that runs while the mutex is held.

Run no foreign code under a lock: move objects out and destroy them after the unlock, and call
callbacks on a copy. A recursive mutex hides the hang but exposes half-updated state.
"""

from triage.analysis.clues.clue import Clue
from triage.explain.case import Case, path_back_in
from triage.explain.fix import Fix
from triage.explain.lock_fixes import for_reentry
from triage.explain.places import language_of
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C++": """
        std::lock_guard lock(${lock:mutex});
        ${site:balance}_locked(...);   // the body of ${site:balance}(), without its lock
    """,
    "C": """
        pthread_mutex_lock(&${lock:mutex});
        ${site:balance}_locked(...);   // the body of ${site:balance}(), without its lock
        pthread_mutex_unlock(&${lock:mutex});
    """,
    "Rust": """
        let cached = map.lock().unwrap().get(key).cloned();   // the guard ends with this line
        if cached.is_none() { map.lock().unwrap().insert(key, value); }
    """,
    "Python": """
        with ${lock:lock}:
            ${site:balance}_locked(...)   # the body of ${site:balance}(), without its lock
    """,
}
DESTRUCTOR: Examples = {
    "C++": """
        std::unique_lock lock(${lock:mutex});
        auto doomed = std::move(items.back());
        items.pop_back();
        lock.unlock();   // `doomed` is destroyed after this
    """,
    "Rust": """
        let doomed = items.lock().unwrap().pop();   // the guard ends with this line
        drop(doomed);
    """,
}


SAME_HANDLE: Examples = {
    "Python": """
        with sqlite3.connect(path) as db:   # or the locked file
            ${site:write_audit}(db)   # passed down, not opened again
    """,
}


ONE_OBJECT = """
    lock = FileLock(path)   # once, and then `with ${lock:lock}:` in both functions
"""


def explain(case: Case) -> Claim | None:
    if (hold := case.self_held) is None or not case.kinds <= {"mutex", "file-lock"}:
        return None
    actor, taker, summary = case.first, case.taker(hold), _summary(case, hold)
    inside = [index for index in actor.stack.own if hold.frame is None or index < hold.frame]
    if any(actor.stack.is_a(index, "destructor") for index in inside):
        fix = Fix(
            "in {taker}, move the object out under the lock and destroy it after the unlock.",
            taker=taker,
        )
        return Claim(summary, fix.blaming(taker), DESTRUCTOR)
    if actor.awaited and actor.awaited.type == "FileLock":
        fix = Fix(
            "have {taker} and {site} share one FileLock object, which its holder may take again; "
            "or make both with is_singleton=True. A second object for the path waits for the "
            "first.",
            taker=taker,
            site=case.site(),
        )
        return Claim(summary, fix, ONE_OBJECT)
    if actor.kind == "file-lock" and language_of(actor) == "Python":
        fix = Fix(
            "pass what {taker} has opened down to {site}, or commit and unlock it first.",
            taker=taker,
            site=case.site(),
        )
        return Claim(summary, fix, SAME_HANDLE)
    if language_of(actor) == "Rust":
        return Claim(
            summary,
            Fix("end the first guard in {taker} before the lock is taken again.", taker=taker),
        )
    return for_reentry(case, hold, summary, EXAMPLES)


def _summary(case: Case, hold: Clue) -> str:
    actor, taker, holds = case.first, case.taker(hold), case.may("holds")
    if hold.frame == actor.stack.place and hold.frame is not None:
        return f"{taker} locks {case.wanted()} again while it {holds} it."
    if hold.frame in actor.stack.own:
        return (
            f"{taker} {holds} {case.wanted()} while it reaches {case.site()}{path_back_in(hold)}, "
            "which locks it again."
        )
    return f"{case.who()} waits in {case.site()} for {case.wanted()}, which it {holds} already."


RULE = Rule("mutex-reentry", __doc__, EXAMPLES, explain)
