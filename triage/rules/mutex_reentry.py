"""A thread locks a non-recursive mutex that it already holds.

The second lock is rarely in sight of the first. It comes through a destructor, a callback or an
allocator hook that runs while the mutex is held.

Run no foreign code under a lock: move objects out and destroy them after the unlock, and call
callbacks on a copy. A recursive mutex hides the hang but exposes half-updated state.
"""

from triage.explain.case import Case, language_of, path_back_in
from triage.explain.examples import UNLOCK_ON_EVERY_PATH
from triage.explain.rule import Claim, Examples, Rule

EXAMPLES: Examples = {
    "C++": """
        long balance() { std::lock_guard lock(mutex); return balance_locked(); }
        void post()    { std::lock_guard lock(mutex); audit(balance_locked()); }
    """,
    "C": """
        pthread_mutex_lock(&mutex);
        audit(balance_locked());   // the body of balance(), without its lock
        pthread_mutex_unlock(&mutex);
    """,
    "Rust": """
        let cached = map.lock().unwrap().get(key).cloned();   // the guard ends with this line
        if cached.is_none() { map.lock().unwrap().insert(key, value); }
    """,
    "Python": """
        with lock:
            audit(balance_locked())   # the body of balance(), without its lock
    """,
}
DESTRUCTOR: Examples = {
    "C++": """
        std::unique_lock lock(mutex);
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
            write_audit(db)                 # passed down, not opened again
    """,
}


def explain(case: Case) -> Claim | None:
    if (hold := case.self_held) is None or not case.kinds <= {"mutex", "file-lock"}:
        return None
    actor, outer = case.first, case.taker(hold)
    if hold.frame == actor.stack.place and hold.frame is not None:
        summary = f"{outer} locks {case.wanted()} again while it {case.may('holds')} it."
    elif hold.frame in actor.stack.own:
        summary = (
            f"{outer} {case.may('holds')} {case.wanted()} while it reaches {case.site()}"
            f"{path_back_in(hold)}, which locks it again."
        )
    else:
        summary = (
            f"{case.who()} waits in {case.site()} for {case.wanted()}, which it "
            f"{case.may('holds')} already."
        )
    inside = [index for index in actor.stack.own if hold.frame is None or index < hold.frame]
    if any(actor.stack.is_a(index, "destructor") for index in inside):
        fix = f"in {outer}, move the object out under the lock and destroy it after the unlock."
        return Claim(summary, fix, DESTRUCTOR)
    if actor.kind == "file-lock" and language_of(actor) == "Python":
        fix = f"pass what {outer} has opened down to {case.site()}, or commit and unlock it first."
        return Claim(summary, fix, SAME_HANDLE)
    if language_of(actor) == "Rust":
        return Claim(summary, f"end the first guard in {outer} before the lock is taken again.")
    if hold.frame == actor.stack.place or (outer == case.site() and hold.frame is None):
        fix = f"unlock {case.wanted()} on every path before {outer} takes it again."
        return Claim(summary, fix, UNLOCK_ON_EVERY_PATH)
    return Claim(
        summary, f"in {outer}, call a version of {case.site()} that does not lock, or unlock first."
    )


RULE = Rule("mutex-reentry", __doc__, EXAMPLES, explain)
