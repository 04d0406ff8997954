"""An event loop's thread blocks on something that only that loop can do.

A callback waits for a result that a later callback would give, joins a thread that calls back into
the loop, or takes a thread lock that a suspended task holds. The loop cannot get to any of them
until the callback returns.

Never block in a callback: await the result, or go on in another callback.
"""

from triage.kinds import LOCKS
from triage.rules.case import Case, language_of
from triage.rules.rule import Claim, Examples, Rule, Tier

EXAMPLES: Examples = {
    "C++": """
        loop.post([=] { use(lookup(key)); });   // go on in a callback, and return to the loop
    """,
    "C": """
        loop_post(loop, on_lookup_done, request);   // go on in a callback, and return to the loop
    """,
    "Rust": """
        let token = state.lock().await;   // tokio::sync::Mutex; await it, never block
    """,
    "Python": """
        value = await lookup(key)                  # the coroutine itself,
        value = await asyncio.wrap_future(future)  # or a concurrent future; never .result()
    """,
}


def explain(case: Case) -> Claim | None:
    loop = next((clue.actor for clue in case.with_duty("loop")), None)
    if loop and loop.kind not in LOCKS and not case.kinds & LOCKS:
        others = [actor for actor in case.actors if actor is not loop]
        need = (
            f"something that {'only' if case.sure else 'may need'} that loop{' can do' * case.sure}"
        )
        if others:
            need = (
                f"{case.who(others[0])}, which {case.may('needs')} that loop in "
                f"{case.site(others[0])}"
            )
        summary = (
            f"{case.who(loop)} blocks its event loop in {case.site(loop)}, waiting for {need}."
        )
    elif _is_held_by_a_task(case):
        loop = case.first
        summary = (
            f"{case.who()} blocks its event loop in {case.site()} on {case.wanted()}, which a "
            f"suspended task of that loop {case.may('holds')}."
        )
    else:
        return None
    return Claim(
        summary,
        f"do not block in {case.site(loop)}: return to the loop, and go on when the answer comes.",
        editing=loop,
    )


def _is_held_by_a_task(case: Case) -> bool:
    """No frame of the loop's thread took the lock, and its language lets a task keep one."""
    hold = case.self_held
    unplaced = hold is not None and hold.frame is None and case.kinds <= LOCKS
    has_tasks = language_of(case.first) in ("Python", "Rust")
    return unplaced and has_tasks and case.first.stack.has("event-loop")


RULE = Rule("loop-blocked", Tier.WORK, __doc__, EXAMPLES, explain)
