"""A thread locks a non-recursive mutex that it already holds.

The second lock is rarely in sight of the first. It comes through a destructor, a callback or an
allocator hook that runs while the mutex is held.

Run no foreign code under a lock: move objects out and destroy them after the unlock, and call
callbacks on a copy. A recursive mutex hides the hang but exposes half-updated state.
"""

from triage.analysis.graph import Knot
from triage.rules.phrases import lock_name, path_back_in, taker, who
from triage.rules.rule import Claim, Rule, Tier

EXAMPLE = """
    long balance() { std::lock_guard lock(mutex); return balance_locked(); }
    void post()    { std::lock_guard lock(mutex); audit(balance_locked()); }
"""
DESTRUCTOR = """
    std::unique_lock lock(mutex);
    auto doomed = std::move(items.back());
    items.pop_back();
    lock.unlock();   // `doomed` is destroyed after this
"""


def explain(knot: Knot) -> Claim | None:
    if (hold := knot.self_held) is None or knot.kinds != {"mutex"}:
        return None
    actor, outer = hold.actor, taker(hold)
    if hold.frame is None:
        holds = "already holds" if hold.confidence != "possible" else "may already hold"
        summary = f"{who(knot)} waits in {actor.site} for {lock_name(actor)}, which it {holds}."
    else:
        summary = (
            f"{outer} holds {lock_name(actor)} while it reaches {actor.site}{path_back_in(hold)}, "
            "which locks it again."
        )
    between = [i for i in actor.shape.own if hold.frame is None or i < hold.frame]
    if any("::~" in (actor.frames[index].function or "") for index in between):
        fix = f"in {outer}, move the object out under the lock and destroy it after the unlock."
        return Claim(summary, fix, DESTRUCTOR)
    return Claim(
        summary, f"unlock in {outer} first, or call a version of {actor.site} that does not lock."
    )


RULE = Rule("mutex-reentry", Tier.PLAIN, __doc__, EXAMPLE, explain)
